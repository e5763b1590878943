#include "tests/support/runs.h"

#include <chrono>
#include <thread>

#include "stoker/base/text.h"
#include "stoker/checkpoint/selection.h"
#include "stoker/models/auto_model.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/recipe/resolve.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/bpe_files.h"
#include "tests/support/checkout.h"
#include "tests/support/toys.h"

namespace stoker::test {
namespace {

std::string next_command_name() {
  static int count = 0;
  return fmt::format(".command-{}", ++count);
}

/// A row's words decide its labels, its number and its match.
void write_everyday_recipes() {
  std::string table = "text,match,kinds,size\n";
  std::string tagged;
  for (int64_t row = 0; row < 300; ++row) {
    const int64_t word = Random(1).below(row, 40);
    const std::string rest = fmt::format("w{}{}", row % 40, row % 3 == 0 ? " . w1" : "");
    table += fmt::format("w{} {},w{} w{},{}{},{}\n", word, rest, row / 40, word, word % 2 == 0 ? "even|" : "",
                         word < 20 ? "low" : "", 1000 + 10 * word);
    if (row < 40)
      tagged +=
          fmt::format("w{} B-{}\nw{} I-{}\n. O\n{}\n", word, word % 2, row, word % 2, row % 3 == 0 ? "w0.w1 O\n" : "");
  }
  write("everyday.csv", table);
  write("tags.conll", tagged);
  const auto add = [](const char* file, const char* task, const char* data) {
    write(file, fmt::format(R"(task: {}
data: {{{}, vocab: vocab.txt, max_length: 12, holdout: 0.1}}
model: {{type: bert, layers: 2, hidden: 16, heads: 2, feed_forward: 16, max_positions: 12, initializer_range: 0.1}}
optimizer: {{type: sgd, lr: 0.05, momentum: 0.9}}
train: {{duration: 6 steps, batch_size: 8, threads: 1, device: cpu}}
)",
                            task, data));
  };
  add("multi.yaml", "{type: text_classification, multi_label: true}",
      "type: text_table, train: everyday.csv, label: kinds");
  add("numbers.yaml", "text_regression", "type: text_table, train: everyday.csv, label: size");
  add("matches.yaml", "text_embedding", "type: text_table, train: everyday.csv, text: [text, match]");
  add("tags.yaml", "token_classification", "type: tagged_text, train: tags.conll");
}

Result finish(Command command) { return {command.process().wait(), command.output(), command.errors()}; }

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

WithRecipes::WithRecipes() {
  write_all("data", mnist_files(50, 20));
  write("images.yaml", R"(task: image_classification
data:
  type: mnist
  root: data
  transforms:
    train: [{type: random_crop, size: 16, padding: 1}, horizontal_flip, normalize, {type: cutout, size: 3}]
model: {type: convnet, widths: [4, 8]}
optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
schedule: {type: cosine, warmup: 2 steps}
train: {duration: 3 epochs, batch_size: 16, log_every: 3 steps, threads: 2, device: cpu}
)");
  write("vocab.txt", vocabulary_file());
  write("corpus.txt", corpus_file(12));
  write("bert.yaml", R"(task: bert_pretraining
data: {type: text_corpus, vocab: vocab.txt, train: corpus.txt, eval: corpus.txt, max_length: 24}
model: {type: bert, layers: 2, hidden: 32, heads: 2, feed_forward: 48, max_positions: 64, initializer_range: 0.1}
optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
train: {duration: 3 epochs, batch_size: 16, log_every: 3 steps, threads: 1, device: cpu}
)");
  write("labels.csv", labelled_table({{"even", 20}, {"odd", 20}}));
  write("labels.yaml", R"(task: text_classification
data: {type: text_table, vocab: vocab.txt, train: labels.csv, max_length: 8}
model: {type: bert, layers: 1, hidden: 16, heads: 2, feed_forward: 16, max_positions: 8, initializer_range: 0.1}
optimizer: {type: adam, lr: 0.01}
train: {duration: 6 steps, batch_size: 8, threads: 1, device: cpu}
)");
  write_everyday_recipes();
  write_all("pairs", parallel_files(80));
  write("pairs.yaml", R"(task: {type: translation, label_smoothing: 0.1}
data:
  type: parallel_text
  train: {source: pairs/source, target: pairs/target}
  eval: {source: pairs/source, target: pairs/target}
  limit: {eval: 11}
  vocab_size: 200
model: {type: transformer, layers: 2, hidden: 32, heads: 2, feed_forward: 48}
optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
train: {duration: 2 epochs, batch_size: 96 tokens, log_every: 3 steps, threads: 1, device: cpu}
)");
  write_all("bpe", small_bpe_files());
  write("chats.jsonl", chat_table(24));
  const std::string llama = R"(
model: {type: llama, layers: 2, hidden: 32, heads: 4, kv_heads: 2, feed_forward: 47, max_positions: 96, initializer_range: 0.1}
optimizer: {type: sgd, lr: 0.05, momentum: 0.9}
train: {duration: 2 epochs, batch_size: 6, log_every: 3 steps, threads: 1, device: cpu}
)";
  const std::string chats = "vocab: bpe, train: chats.jsonl, eval: chats.jsonl, max_length: 64}";
  write("chat.yaml", "task: {type: language_modeling, examples: 0}\ndata: {type: chat, " + chats + llama);
  write("preference.yaml",
        "task: {type: preference, examples: 0}\nlora: {rank: 3}\ndata: {type: preferences, " + chats + llama);
  write("tokens.yaml", R"(task: tagging
data: {type: sequences, lengths: [2, 3, 20, 30]}
loader: {shuffle: false}
model: tagger
optimizer: {type: sgd, lr: 0.5}
train: {duration: 3 epochs, batch_size: 4, log_every: 1 step, threads: 1, device: cpu}
)");
}

Recipe recipe(const Words& overrides, const std::string& file) {
  return load_recipe(file, overrides, toy_components());
}

std::vector<std::string> model_names() {
  std::vector<std::string> names = builtin_components().names(Model::kKind);
  std::erase(names, AutoModelOptions::kName);
  return names;
}

std::string exported_file(const std::string& name) { return checkout() / "tests/fixtures/exported" / name; }

SmallModel small_model(const std::string& name, int64_t size) {
  // Whichever of these options the model has. Few of the sizes divide by 2, and every kind of dropout is on.
  Words options{"model=null", "model=" + name};
  const Value defaults = builtin_components().find(Model::kKind, name)->write(Selection::kAll);
  for (const std::string option :
       {"layers=2", "hidden=30", "heads=3", "feed_forward=47", "patch_size=4", "max_positions=64",
        "initializer_range=0.1", "dropout=0.1", "attention_dropout=0.1", "stochastic_depth=0.3"}) {
    if (defaults.find(option.substr(0, option.find('='))) != nullptr) options.push_back("model." + option);
  }
  if (defaults.find("eval_file") != nullptr) options.push_back("model.file=" + exported_file("hybrid.pt2"));
  for (const SmallModel& candidate : std::vector<SmallModel>{
           {"images.yaml",
            options + Words{fmt::format("data.transforms.train=[{{type: resize, size: [{}, {}]}}]", size, size - 4)}},
           {"bert.yaml", options + Words{fmt::format("data.max_length={}", size)}},
           {"pairs.yaml", options + Words{fmt::format("train.batch_size={} tokens", 8 * size)}},
           {"chat.yaml", options}}) {
    try {
      const Recipe tried = candidate.recipe();
      tried.build_model({build_data(tried)->schema()});
      return candidate;
    } catch (const InputError&) {
      continue;  // The model is for another kind of data.
    }
  }
  throw Error("none of the tests' recipes suits the model {}", name);
}

Recipe SmallModel::recipe(const Words& overrides) const { return test::recipe(settings + overrides, file); }

Outcome run(const fs::path& folder, const Words& overrides, const std::string& stop_at) {
  return run(folder, recipe(overrides), stop_at);
}

Outcome run(const fs::path& folder, const Recipe& recipe, const std::string& stop_at) {
  return train(recipe, toy_components(), {.folder = folder, .stop_at = Duration::parse(stop_at)});
}

std::vector<Json> metrics(const fs::path& folder, const Json& filter) {
  std::vector<Json> lines;
  for (const std::string& text : split(trim(read(folder / "metrics.jsonl")), '\n')) {
    const Json line = Json::parse(text);
    Json filtered = line;
    filtered.update(filter);
    if (filtered == line) lines.push_back(line);
  }
  return lines;
}

Json column(const fs::path& folder, const std::string& field, const Json& filter) {
  Json values = Json::array();
  for (const Json& line : metrics(folder, filter)) values.push_back(line.at(field));
  return values;
}

std::vector<Json> results(const fs::path& folder) {
  std::vector<Json> lines = metrics(folder);
  const auto varies = [](const std::string& name) {
    return std::ranges::any_of(std::array{"elapsed", "second", "seconds", "_bytes", "_utilization"},
                               [&](const char* end) { return name.ends_with(end); });
  };
  for (Json& line : lines) {
    for (auto field = line.begin(); field != line.end();)
      field = varies(field.key()) ? line.erase(field) : std::next(field);
  }
  return lines;
}

NamedTensors saved(const fs::path& folder, const char* file) {
  const SafetensorsReader reader(select_checkpoint(folder, "last").folder() / file);
  NamedTensors tensors;
  for (const TensorEntry& entry : reader.entries()) tensors.emplace_back(entry.name, load_tensor(reader, entry));
  return tensors;
}

at::Tensor saved_tensor(const fs::path& folder, const std::string& name, const char* file) {
  const NamedTensors all = saved(folder, file);
  return std::map(all.begin(), all.end()).at(name);
}

void expect_identical_runs(const fs::path& a, const fs::path& b) {
  for (const char* file : {Checkpoint::kModelFile, Checkpoint::kOptimizerFile}) {
    EXPECT_TRUE(read(select_checkpoint(a, "last").folder() / file) ==
                read(select_checkpoint(b, "last").folder() / file))
        << file;
  }
  EXPECT_EQ(results(a), results(b));
}

Command::Command(const Words& arguments, const Words& launcher, const std::string& program)
    : name_(next_command_name()),
      process_(launcher + Words{fs::read_symlink("/proc/self/exe").replace_filename(program)} + arguments,
               {.output = name_ + ".out", .errors = name_ + ".err"}) {}

void Command::await(const std::string& text) {
  while (!process_.poll() && errors().find(text) == std::string::npos)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  ASSERT_THAT(errors(), HasSubstr(text));
}

Result stoker(const Words& arguments, const Words& launcher) { return finish(Command(arguments, launcher)); }

Result toy_stoker(const Words& arguments) { return finish(Command(arguments, {}, "toy_stoker")); }

}  // namespace stoker::test
