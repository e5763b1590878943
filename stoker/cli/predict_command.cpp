#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include <iostream>

#include "stoker/base/exit_status.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/formats/images/class_folders.h"
#include "stoker/formats/text_file.h"
#include "stoker/trainer/predictor.h"

namespace stoker::cli {
namespace {

constexpr size_t kLinesAtOnce = 128;
constexpr size_t kPicturesAtOnce = 32;

std::string as_cell(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

/// A translation; or the file, if any, and then "positive<TAB>0.9931" for each of the best guesses.
std::string plain_line(const Json& prediction) {
  if (prediction.contains("text")) return prediction["text"];
  std::vector<std::string> cells;
  if (prediction.contains("file")) cells.push_back(as_cell(prediction["file"]));
  for (const Json& guess : prediction.value("top", Json::array({prediction})))
    cells.push_back(fmt::format("{}\t{:.4f}", as_cell(guess.at("label")), guess.at("probability").get<double>()));
  return fmt::format("{}", fmt::join(cells, "\t"));
}

bool has_more_input_ready() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return std::cin.rdbuf()->in_avail() > 0 || ::poll(&input, 1, /*timeout=*/0) == 1;
}

/// Gathers lines or pictures, and answers them in batches.
class Answerer {
 public:
  Answerer(const PredictCommand& command, const Registry& registry)
      : command_(command), predictor_(pick_checkpoint(command.folder, command.checkpoint), registry, command.asking) {}

  void read(const std::string& name) {
    if (predictor_.takes_pictures()) {
      ask_about_pictures(name);
      return;
    }
    int64_t number = 0;
    for (LineReader lines(expand_home(name)); const auto line = lines.next();) ask(*line, name, ++number);
    answer();
  }

  /// Never keeps an answer back to wait for more lines.
  void read_standard_input() {
    if (predictor_.takes_pictures() && ::isatty(STDIN_FILENO) == 1)
      throw InputError("name the image files or folders to classify, as in: stoker predict RUN photos");
    std::ios::sync_with_stdio(false);  // So that the stream says what it has buffered.
    int64_t number = 0;
    for (std::string line; std::getline(std::cin, line);) {
      if (line.ends_with('\r')) line.pop_back();
      ++number;
      if (!is_utf8(line) || line.find('\0') != std::string::npos) {
        answer();
        throw InputError("standard input:{}: this line is not UTF-8 text; {}", number,
                         predictor_.takes_pictures() ? "give the paths of pictures, one a line" : "convert it");
      }
      if (!predictor_.takes_pictures()) {
        ask(line, "standard input", number);
      } else if (!line.empty()) {
        ask_about_pictures(line);
      }
      if (!has_more_input_ready()) answer();
    }
  }

  /// Returns the exit status.
  int finish() {
    answer();
    return has_failed_ ? kBadInput : 0;
  }

 private:
  void ask_about_pictures(const std::string& name) {
    const fs::path path = expand_home(name);
    const std::vector<fs::path> files = fs::is_directory(path) ? list_images(path) : std::vector{path};
    if (files.empty()) fail(fmt::format("{} has no JPEG, PNG, WebP or BMP files", name));
    for (const fs::path& file : files) ask(file, name, 0);
  }

  void ask(const std::string& line, const std::string& name, int64_t number) {
    queries_.push_back({line, fmt::format("{}:{}", name, number)});
    if (queries_.size() == (predictor_.takes_pictures() ? kPicturesAtOnce : kLinesAtOnce)) answer();
  }

  void answer() {
    for (const Json& one : predictor_.predict(std::exchange(queries_, {}))) {
      if (one.contains("error")) {
        fail(one["error"]);
      } else {
        print_line(command_.json ? dump(one) : plain_line(one));
      }
    }
  }

  /// One bad picture does not keep the others from their answers.
  void fail(const std::string& message) {
    log::info("error: {}", message);
    has_failed_ = true;
  }

  const PredictCommand& command_;
  Predictor predictor_;
  std::vector<Task::Query> queries_;
  bool has_failed_ = false;
};

}  // namespace

int PredictCommand::run(const Registry& registry) const {
  Answerer answerer(*this, registry);
  if (inputs.empty()) answerer.read_standard_input();
  for (const std::string& input : inputs) input == "-" ? answerer.read_standard_input() : answerer.read(input);
  return answerer.finish();
}

}  // namespace stoker::cli
