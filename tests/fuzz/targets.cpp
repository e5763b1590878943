#include "tests/fuzz/targets.h"

#include "stoker/data/text/conversations.h"
#include "stoker/text/chat_template.h"

#include <sys/mman.h>
#include <unistd.h>

#include "stoker/base/unicode.h"
#include "stoker/config/byte_size.h"
#include "stoker/config/duration.h"
#include "stoker/config/registry.h"
#include "stoker/formats/cifar.h"
#include "stoker/formats/conll.h"
#include "stoker/formats/idx.h"
#include "stoker/formats/images/image_file.h"
#include "stoker/formats/parallel_files.h"
#include "stoker/formats/pt2.h"
#include "stoker/formats/tables/lists.h"
#include "stoker/formats/tables/table.h"
#include "stoker/formats/tensor_reader.h"
#include "stoker/formats/text_file.h"
#include "stoker/formats/tfrecord.h"
#include "stoker/formats/yaml.h"
#include "stoker/text/bpe.h"
#include "stoker/text/entities.h"
#include "stoker/text/scores.h"
#include "stoker/text/tokenizer_files.h"
#include "stoker/text/unigram.h"

namespace stoker::test {
namespace {

/// Larger pictures and tensors are within our limits, but would only slow the search down.
constexpr int64_t kMostToAllocate = 1'000'000;

/// A file in memory, until the next call.
fs::path as_file(std::string_view bytes) {
  static const int kDescriptor = ::memfd_create("input", 0);
  if (::ftruncate(kDescriptor, 0) != 0 || ::pwrite(kDescriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw Error("cannot write the input");
  return fmt::format("/proc/self/fd/{}", kDescriptor);
}

template <class Work>
void even_if_refused(const Work& work) {
  try {
    work();
  } catch (const InputError&) {
    return;
  }
}

template <class... Types>
void read_as_each(const Value& value) {
  const auto read = [&]<class T>(T target) {
    even_if_refused([&] {
      Codec<T>::read({value, "key"}, {}, target);
      Codec<T>::write(target, Selection::kAll);
    });
  };
  (read(Types{}), ...);
}

void recipe(std::string_view bytes) {
  Value merged = parse_yaml("{model: {type: a, widths: [1, 2]}, hooks: [{type: b}], seed: 1}", "base");
  even_if_refused([&] { merge(merged, parse_override(bytes)); });
  merge(merged, parse_yaml(std::string(bytes), "fuzz"));
  for (const Value& item : merged.items) read_as_each<bool, Duration, ByteSize, fs::path, std::vector<int64_t>>(item);
  dump(merged.json());
  to_yaml(merged);
}

void image(std::string_view bytes) {
  const ImageFile file(bytes, "fuzz");
  if (file.height() * file.width() <= kMostToAllocate) file.decode(static_cast<double>(1 << bytes.size() % 4));
}

void weights(std::string_view bytes) {
  const auto reader = TensorReader::open(as_file(bytes));
  for (const TensorEntry& entry : reader->entries()) {
    if (entry.byte_size() > kMostToAllocate) continue;
    std::vector<char> buffer(static_cast<size_t>(entry.byte_size()));
    reader->read(entry, buffer);
  }
}

/// The input is an archive's graph, and after a zero byte, its list of stored tensors.
void exported_program(std::string_view bytes) {
  const size_t end = bytes.find('\0');
  const std::string stored(bytes.substr(end + 1));
  pt2::parse({{"archive_format", "pt2"},
              {"model.json", std::string(bytes.substr(0, end))},
              {"model_weights_config.json", stored},
              {"model_constants_config.json", stored},
              {"w", std::string(8, '\0')}},
             "fuzz");
}

void records(std::string_view bytes) {
  for (const int rank : {1, 3}) even_if_refused([&] { parse_idx(bytes, rank, "fuzz"); });
  for (const int classes : {10, 100}) even_if_refused([&] { parse_cifar(bytes, classes, "fuzz"); });
  // The search would hardly get past the checksums by itself.
  for (const std::string& file : {std::string(bytes), tfrecord::frame(std::string(bytes))}) {
    even_if_refused([&] {
      for (tfrecord::Reader reader(as_file(file)); reader.next();) {
      }
    });
  }
}

void table(std::string_view bytes) {
  const fs::path file = as_file(bytes);
  const auto use = [](const TableRow& row) { dump(row.all); };
  even_if_refused([&] { read_table(file, {.columns = {"1", "2"}, .keeps_all_columns = true}, use); });
  even_if_refused([&] { read_table(file, {.columns = {"text"}, .encoding = {"shift_jis"}}, use); });
  read_table(file, {.columns = {"text", "label"}, .keeps_all_columns = true}, use);
}

void text(std::string_view bytes) {
  static const WordPiece kTokenizer("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##a\né\n.\n", {.added = {{"aé", 9}}},
                                    "fuzz");
  const fs::path file = as_file(bytes);
  const auto use = [](const SentencePair& pair) {
    kTokenizer.encode(pair.source);
    visible_form(pair.source);
    printable(pair.target);
    for (const auto tokenizer : {BleuTokenizer::k13a, BleuTokenizer::kChinese, BleuTokenizer::kCharacters})
      Bleu::score(Bleu::count(pair.source, pair.target, tokenizer));
    Chrf::score(Chrf::count(pair.source, pair.target));
  };
  even_if_refused([&] { read_aligned_files(file, file, {}, use); });
  even_if_refused([&] { read_pair_table(file, {{"text", "label"}}, use); });
  WordPiece(read_text(file), {}, "fuzz").encode("A text.");
}

void tagged(std::string_view bytes) {
  parse_list(bytes);
  read_conll(as_file(bytes), {}, {}, [](const TaggedSentence& sentence) {
    std::vector<Tag> tags;
    std::ranges::transform(sentence.tags, std::back_inserter(tags), Tag::parse);
    find_entities(tags);
    find_words(sentence.words.front());
  });
}

/// A link to the file in memory, for the reader that knows a `tokenizer.json` by its extension.
struct JsonLink {
  JsonLink() { fs::create_symlink(as_file(""), path); }
  ~JsonLink() { ::unlink(path.c_str()); }

  fs::path path = fs::temp_directory_path() / fmt::format("stoker-fuzz-{}.json", ::getpid());
};

void tokenizer(std::string_view bytes) {
  static const JsonLink kLink;
  as_file(bytes);
  const auto loaded = load_tokenizer({kLink.path});
  loaded->encode("A text with <URL> and covid.");
  tokenizer_files(*loaded, 512);
}

/// The input is a `tokenizer.json`, and after a zero byte, the text of each of the other JSON files.
void byte_pairs(std::string_view bytes) {
  const size_t end = bytes.find('\0');
  const std::string other(end == std::string_view::npos ? "{}" : bytes.substr(end + 1));
  const Bpe loaded({{"tokenizer.json", std::string(bytes.substr(0, end))},
                    {"tokenizer_config.json", other},
                    {"special_tokens_map.json", other},
                    {"generation_config.json", other}},
                   "fuzz");
  const std::string_view sample = "<s>It's ab  e\u0301 12\r\n\xff <|im_end|> 中";
  loaded.decode(loaded.encode(sample));
  loaded.decode(loaded.encode_with_special(sample, {}).ids);
  dump(loaded.template_variables());
}

/// The input is a `tokenizer.json`, and after a zero byte, a character map.
void unigram(std::string_view bytes) {
  const std::string_view sample = "<s>ab  a e\u0301 \xff 中";
  const size_t end = bytes.find('\0');
  if (const auto map = CharacterMap::parse(bytes.substr(end + 1))) map->apply(sample);
  const Unigram loaded(bpe::SettingsFile(std::string(bytes.substr(0, end)), "fuzz"));
  loaded.decode(loaded.encode(sample));
}

void chat_template(std::string_view bytes) {
  const ChatTemplate chat(bytes, {{"bos_token", "<s>"}, {"eos_token", "</s>"}}, {"<s>", "</s>"}, "fuzz");
  const std::vector<ChatMessage> messages{
      {"user", " é</s>"}, {"assistant", "<think>a</think>b"}, {"user", "c"}, {"assistant", ""}};
  chat.render(messages, /*add_generation_prompt=*/bytes.size() % 2 == 1);
}

void chats(std::string_view bytes) {
  read_table(as_file(bytes), {.keeps_all_columns = true, .possible_columns = conversations::usual_columns()},
             [](const TableRow& row) {
               even_if_refused([&] { conversations::with_answer(row.all, std::nullopt, "chosen"); });
               conversations::whole(row.all, std::nullopt, std::nullopt);
             });
}

}  // namespace

const std::map<std::string, void (*)(std::string_view)>& fuzz_targets() {
  static const std::map<std::string, void (*)(std::string_view)> kTargets{
      {"recipe", recipe},       {"image", image},    {"weights", weights},
      {"records", records},     {"table", table},    {"text", text},
      {"tokenizer", tokenizer}, {"bpe", byte_pairs}, {"template", chat_template},
      {"chats", chats},         {"tagged", tagged},  {"unigram", unigram},
      {"pt2", exported_program}};
  return kTargets;
}

}  // namespace stoker::test
