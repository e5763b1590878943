#include <unistd.h>

#include <algorithm>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/input.h"
#include "stoker/data/images/image_table.h"
#include "stoker/formats/images/class_folders.h"
#include "stoker/formats/images/image_file.h"
#include "stoker/formats/text_file.h"
#include "stoker/inference/predictor.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker::cli {
namespace {

constexpr size_t kLinesPerBatch = 128;
constexpr size_t kSlowInputsPerBatch = 32;  // For images and prompts.

std::string without_control_characters(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

/// Formats a prediction as one line of cells with tabs between them. Generated text has `\n` for each line break. Any
/// other line starts with the file name, if there is one. It then has "positive<TAB>0.9931" for each class, the
/// predicted numbers, or "Paris<TAB>location" for each entity.
std::string plain_line(const Json& prediction) {
  if (prediction.contains("text"))
    return fmt::format("{}", fmt::join(split(prediction["text"].get<std::string>(), '\n'), "\\n"));
  std::vector<std::string> cells;
  const auto add_class = [&](const std::string& label, double probability) {
    cells.insert(cells.end(), {label, fmt::format("{:.4f}", probability)});
  };
  if (prediction.contains("file")) cells.push_back(prediction["file"]);
  if (prediction.contains("top") || prediction.contains("label")) {
    for (const Json& guess : prediction.value("top", Json::array({prediction})))
      add_class(guess.at("label"), guess.at("probability"));
  } else {
    for (const std::string label : prediction.value("labels", Json()))
      add_class(label, prediction.at("probabilities").at(label));
  }
  for (const char* key : {"value", "values", "embedding"}) {
    for (const double number : prediction.value(key, Json())) cells.push_back(fmt::format("{:.7g}", number));
  }
  for (const auto& [key, output] : prediction.items()) {
    for (const double number : key.starts_with("output") ? output.flatten() : Json())
      cells.push_back(fmt::format("{:.7g}", number));
  }
  for (const Json& entity : prediction.value("entities", Json()))
    cells.insert(cells.end(), {entity.at("text").get<std::string>(), entity.at("label").get<std::string>()});
  std::ranges::transform(cells, cells.begin(), without_control_characters);
  return fmt::format("{}", fmt::join(cells, "\t"));
}

/// Adds the columns of an input row to its prediction. If a name is taken, as `label` is, it becomes `input_label`.
Json with_columns(Json prediction, const Json& row) {
  for (const auto& [name, value] : row.items()) {
    std::string key = name;
    while (prediction.contains(key) || (key != name && row.contains(key))) key.insert(0, "input_");
    prediction[key] = value;
  }
  return prediction;
}

/// A `PredictionQueue` collects lines, rows or images, and prints their predictions one batch at a time.
class PredictionQueue {
 public:
  PredictionQueue(const PredictCommand& command, const Registry& registry)
      : command_(command), predictor_(command.load(registry)), table_(predictor_.table_request()) {
    if (!command.encoding.empty())
      Codec<Encoding>::read({Value::scalar(command.encoding), "--encoding"}, registry, table_.encoding);
    const size_t texts = std::max<size_t>(1, table_.columns.size());
    if (!command.columns.empty() && command.columns.size() != texts)
      throw InputError("--text must be given once for each of the model's {} texts", texts);
    if (!command.columns.empty()) table_.columns = command.columns;
  }

  void read(const std::string& name) {
    const fs::path path = expand_home(name);
    if (path.extension() == ".safetensors") {
      flush();
      predictor_.run(path, [&](const Tensors& outputs) {
        for (const Json& one : predictor_.describe(outputs)) print_line(command_.json ? dump(one) : plain_line(one));
      });
    } else if (predictor_.takes_pictures()) {
      is_table_file(path) ? read_rows(path) : enqueue_images(name);
    } else if (!command_.columns.empty() ||
               (is_table_file(path) && !predictor_.takes_tensors() && !holds_only_inputs(path))) {
      read_rows(path);
    } else {
      for (LineReader lines(path, table_.encoding); const auto line = lines.next();)
        enqueue(*line, name, lines.number());
    }
  }

  /// Reads standard input, and prints the pending predictions whenever it would have to wait for another line.
  void read_standard_input() {
    if (predictor_.takes_pictures() && ::isatty(STDIN_FILENO) == 1)
      throw InputError("name the image files or folders to classify, as in: stoker predict RUN photos");
    if (!command_.columns.empty()) {
      read_rows("/dev/stdin");
      return;
    }
    LineReader lines("standard input", read_some_input,
                     command_.encoding.empty() ? Encoding{.option = "--encoding"} : table_.encoding);
    while (const auto line = lines.next()) {
      if (!predictor_.takes_pictures()) {
        enqueue(*line, lines.name(), lines.number());
      } else if (!line->empty()) {
        enqueue_images(*line);
      }
      if (!lines.has_line_ready()) flush();
    }
  }

  void flush() {
    const std::vector<Json> rows = std::exchange(rows_, {});
    for (size_t i = 0; const Json& one : predictor_.answer(std::exchange(queries_, {}))) {
      const Json& row = rows.at(i++);
      if (one.contains("error")) {
        fail(one["error"]);
        // Answers to text are matched to their inputs by position, so each input needs a line.
        if (!one.contains("file")) print_line(command_.json ? dump(with_columns(one, row)) : "");
      } else {
        print_line(command_.json ? dump(with_columns(one, row)) : plain_line(one));
      }
    }
  }

  int exit_status() const { return has_failed_ ? kBadInput : 0; }

 private:
  /// A TSV file without a heading, whose lines hold just the model's texts, is read as plain lines.
  bool holds_only_inputs(const fs::path& path) const {
    if (!matches("*.tsv*", lowercase(path.filename().string()))) return false;
    const std::vector<std::string> cells = split(LineReader(path, table_.encoding).next().value_or(""), '\t');
    if (cells.size() != table_.columns.size()) return false;
    try {
      read_table(path, table_, [](const TableRow& /*row*/) {});
      return false;
    } catch (const MissingColumn&) {
      return true;
    }
  }

  void read_rows(const fs::path& path) {
    try {
      read_table(path, table_, [&](TableRow row) {
        if (predictor_.takes_pictures()) {
          row.cells = {image_in_cell(row.cells.front(),
                                     command_.root.empty() ? path.parent_path() : expand_home(command_.root))};
        } else if (!predictor_.is_language_model()) {
          std::ranges::transform(row.cells, row.cells.begin(), without_control_characters);
        }
        enqueue(fmt::format("{}", fmt::join(row.cells, "\t")), path, row.line, std::move(row.all));
      });
    } catch (const MissingColumn& error) {
      throw InputError("{}. Name the column with {}, or give plain lines on standard input", error.what(),
                       predictor_.takes_pictures() ? "--image" : "--text");
    }
  }

  void enqueue_images(const std::string& name) {
    const fs::path path = expand_home(name);
    if (!fs::is_directory(path)) {
      enqueue(path, name, 0);
      return;
    }
    const PictureList pictures = list_pictures(path);
    if (pictures.readable.empty() && pictures.unsupported.empty())
      fail(fmt::format("{} has no {} files", name, kImageFormats));
    for (const auto* files : {&pictures.readable, &pictures.unsupported}) {
      for (const std::string& file : *files) enqueue(path / file, name, 0);
    }
  }

  void enqueue(const std::string& line, const std::string& name, int64_t number, Json row = Json::object()) {
    if (predictor_.takes_tensors() && trim(line).empty()) return;
    Query& query = queries_.emplace_back(Query{line, fmt::format("{}:{}", name, number), count_++});
    if (predictor_.is_language_model() && !row.empty())
      query.conversation =
          table_.columns.empty() ? row : Json{{"prompt", line}, {"system", row.value("system", Json())}};
    rows_.push_back(std::move(row));
    if (queries_.size() ==
        (predictor_.takes_pictures() || predictor_.is_language_model() ? kSlowInputsPerBatch : kLinesPerBatch))
      flush();
  }

  /// Reports an input that cannot be used, such as a damaged image. The other inputs are still processed.
  void fail(const std::string& message) {
    log::info("error: {}", message);
    has_failed_ = true;
  }

  const PredictCommand& command_;
  Predictor predictor_;
  TableRequest table_;
  std::vector<Query> queries_;
  std::vector<Json> rows_;  // This holds the input columns of each query.
  int64_t count_ = 0;
  bool has_failed_ = false;
};

/// Writes the outputs for a safetensors file of inputs into another such file.
void write_outputs(const PredictCommand& command, const Registry& registry) {
  const fs::path target = expand_home(command.out);
  if (command.inputs.size() != 1 || !command.inputs[0].ends_with(".safetensors"))
    throw InputError("--out needs one safetensors file as the input; for other inputs, redirect the standard output");
  if (fs::exists(target))
    throw InputError("--out must be a new file, and {} exists; remove it, or choose another", target.string());
  std::map<std::string, Tensors> parts;
  command.load(registry).run(expand_home(command.inputs[0]), [&](const Tensors& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i)
      parts[i == 0 ? "output" : fmt::format("output{}", i)].push_back(at::atleast_1d(outputs[i]));
  });
  NamedTensors whole;
  for (const auto& [name, batches] : parts) whole.emplace_back(name, at::cat(batches));
  Staged staged(target);
  write_tensors(staged.path(), TensorStream::of(whole));
  staged.publish();
}

}  // namespace

int PredictCommand::run(const Registry& registry) const {
  if (!out.empty()) {
    write_outputs(*this, registry);
    return 0;
  }
  PredictionQueue queue(*this, registry);
  try {
    if (inputs.empty()) queue.read_standard_input();
    for (const std::string& input : inputs) input == "-" ? queue.read_standard_input() : queue.read(input);
  } catch (const InputError&) {
    queue.flush();  // The lines before the faulty one still get their predictions.
    throw;
  }
  queue.flush();
  return queue.exit_status();
}

}  // namespace stoker::cli
