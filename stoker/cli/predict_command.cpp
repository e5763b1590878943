#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include <iostream>

#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/formats/text_file.h"
#include "stoker/trainer/predictor.h"

namespace stoker::cli {
namespace {

constexpr size_t kLinesAtOnce = 128;

/// A translation, or "positive<TAB>0.9931" for each of the best guesses.
std::string plain_line(const Json& prediction) {
  if (prediction.contains("text")) return prediction["text"];
  std::vector<std::string> cells;
  for (const Json& guess : prediction.value("top", Json::array({prediction}))) {
    std::string label = guess.at("label");
    std::ranges::replace_if(label, [](unsigned char c) { return c < ' '; }, ' ');
    cells.push_back(fmt::format("{}\t{:.4f}", label, guess.at("probability").get<double>()));
  }
  return fmt::format("{}", fmt::join(cells, "\t"));
}

bool has_more_input_ready() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return std::cin.rdbuf()->in_avail() > 0 || ::poll(&input, 1, /*timeout=*/0) == 1;
}

/// Gathers lines, and answers them in batches.
class Answerer {
 public:
  Answerer(const PredictCommand& command, const Registry& registry)
      : command_(command), predictor_(pick_checkpoint(command.folder, command.checkpoint), registry, command.asking) {}

  void read_file(const std::string& name) {
    int64_t number = 0;
    for (LineReader lines(expand_home(name)); const auto line = lines.next();) ask(*line, name, ++number);
    answer();
  }

  /// Never keeps an answer back to wait for more lines.
  void read_standard_input() {
    std::ios::sync_with_stdio(false);  // So that the stream says what it has buffered.
    int64_t number = 0;
    for (std::string line; std::getline(std::cin, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!is_utf8(line) || line.find('\0') != std::string::npos) {
        answer();
        throw InputError("standard input:{}: this line is not UTF-8 text; convert it", number + 1);
      }
      ask(line, "standard input", ++number);
      if (!has_more_input_ready()) answer();
    }
    answer();
  }

 private:
  void ask(const std::string& line, const std::string& name, int64_t number) {
    queries_.push_back({line, fmt::format("{}:{}", name, number)});
    if (queries_.size() == kLinesAtOnce) answer();
  }

  void answer() {
    for (const Json& one : predictor_.predict(std::exchange(queries_, {})))
      print_line(command_.json ? dump(one) : plain_line(one));
  }

  const PredictCommand& command_;
  Predictor predictor_;
  std::vector<Task::Query> queries_;
};

}  // namespace

int PredictCommand::run(const Registry& registry) const {
  Answerer answerer(*this, registry);
  if (inputs.empty()) answerer.read_standard_input();
  for (const std::string& input : inputs) input == "-" ? answerer.read_standard_input() : answerer.read_file(input);
  return 0;
}

}  // namespace stoker::cli
