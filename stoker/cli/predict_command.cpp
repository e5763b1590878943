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

constexpr size_t kLinesAtOnce = 64;

/// "positive<TAB>0.9931", for each of the best guesses.
std::string plain_line(const Json& prediction) {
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

}  // namespace

int PredictCommand::run(const Registry& registry) const {
  const Predictor predictor(pick_checkpoint(folder, checkpoint), registry);
  std::vector<Task::Query> queries;
  const auto answer = [&] {
    if (queries.empty()) return;
    for (const Json& one : predictor.predict(std::exchange(queries, {}), top_k))
      print_line(json ? dump(one) : plain_line(one));
  };
  const auto ask = [&](std::string line, const std::string& name, int64_t number) {
    queries.push_back({std::move(line), fmt::format("{}:{}", name, number)});
    if (queries.size() == kLinesAtOnce) answer();
  };

  std::ios::sync_with_stdio(false);  // So that the stream says what it has buffered.
  for (const std::string& input : inputs.empty() ? std::vector<std::string>{"-"} : inputs) {
    int64_t number = 0;
    if (input != "-") {
      for (LineReader lines(expand_home(input)); const auto line = lines.next();) ask(*line, input, ++number);
      continue;
    }
    for (std::string line; std::getline(std::cin, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (!is_utf8(line)) throw InputError("standard input:{}: this line is not UTF-8 text; convert it", number + 1);
      ask(line, "standard input", ++number);
      if (!has_more_input_ready()) answer();
    }
  }
  answer();
  return 0;
}

}  // namespace stoker::cli
