// Checks what the command shows on a terminal of 80 columns, and that pipes and files get the text unwrapped.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <regex>

#include "stoker/base/table.h"
#include "stoker/base/text.h"
#include "stoker/base/wrap.h"
#include "stoker/formats/yaml.h"
#include "stoker/recipe/recipe_files.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Terminal = WithRecipes;

constexpr int kTerminalColumns = 80;

/// Runs `stoker` on a pseudo-terminal and returns all that it writes. Each drawing of the progress bar becomes a line.
std::string on_terminal(const Words& arguments) {
  const int master = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  const winsize window{.ws_row = 24, .ws_col = kTerminalColumns};
  if (master < 0 || ::unlockpt(master) != 0 || ::ioctl(master, TIOCSWINSZ, &window) != 0)
    throw Error("cannot open a pseudo-terminal");
  Process process(Words{fs::read_symlink("/proc/self/exe").replace_filename("stoker")} + arguments,
                  {.output = ::ptsname(master), .environment = {"TERM=xterm"}});
  std::string text;
  std::array<char, 4096> bytes{};
  for (ssize_t count = 0; (count = ::read(master, bytes.data(), bytes.size())) > 0;)
    text.append(bytes.data(), static_cast<size_t>(count));
  process.wait();
  ::close(master);
  return std::regex_replace(text, std::regex("\r\n|\r\x1b\\[K"), "\n");
}

Words overlong_lines(const std::string& text) {
  Words lines = split(text, '\n');
  std::erase_if(lines, [](const std::string& line) { return display_width(line) <= kTerminalColumns; });
  return lines;
}

std::string single_spaced(const std::string& text) { return std::regex_replace(text, std::regex("\\s+"), " "); }

TEST_F(Terminal, ListsAndErrorsAreWrappedBetweenWords) {
  for (const Words& command : {Words{"list"}, Words{"list", "key"}, Words{"list", "model", "bert"}, Words{"xyzzy"}}) {
    const Result piped = stoker(command);
    const std::string shown = on_terminal(command);
    EXPECT_THAT(overlong_lines(piped.output + piped.errors), Not(ElementsAre()));
    EXPECT_THAT(overlong_lines(shown), ElementsAre());
    EXPECT_EQ(single_spaced(shown), single_spaced(piped.output + piped.errors));
  }
}

TEST_F(Terminal, AWrappedRecipeStillMeansTheSame) {
  for (const auto& [name, text] : builtin_recipes()) {
    write("shown.yaml", on_terminal({"list", "recipe", name}));
    write("original.yaml", text);
    EXPECT_THAT(overlong_lines(read("shown.yaml")), ElementsAre());
    EXPECT_EQ(read_yaml("shown.yaml").str(), read_yaml("original.yaml").str());
  }
}

TEST_F(Terminal, TrainingFitsButItsLogFileAndJsonAreNotWrapped) {
  const std::string trained = on_terminal({"train", "bert.yaml", "--out", "run"});
  EXPECT_THAT(trained, HasSubstr("finished"));
  // A path in the scratch folder may be wider than the terminal.
  EXPECT_THAT(overlong_lines(trained), ::testing::Each(HasSubstr(fs::current_path().string())));
  EXPECT_THAT(read("run/train.log"), Not(HasSubstr("\n ")));
  EXPECT_THAT(overlong_lines(on_terminal({"eval", "run"})), ElementsAre());
  EXPECT_THAT(on_terminal({"eval", "run", "--json"}), HasSubstr(stoker({"eval", "run", "--json"}).output));

  EXPECT_THAT(overlong_lines(on_terminal({"summary", "bert.yaml"})), ElementsAre());
  const std::string plan = on_terminal({"plan", "bert.yaml", "--ranks", "2", "--memory", "1GB"});
  EXPECT_THAT(overlong_lines(plan),
              ElementsAre(HasSubstr("  parallel.pipeline=")));  // This line is there to be copied.
}

TEST_F(Terminal, ASweepsRankingIsStacked) {
  write("sweep.yaml", "base: images.yaml\ncases: [{optimizer.momentum: 0.5}, {train.memory_limit: 50 kB}]\n");
  const std::string shown = on_terminal({"sweep", "sweep.yaml", "--out", "out"});
  EXPECT_THAT(overlong_lines(shown), ElementsAre());
  EXPECT_THAT(shown, mentions("# 1  optimizer.momentum 0.5", "trials 1 out of memory"));
}

TEST_F(Terminal, PathsAndCommandsAreNeverBroken) {
  write("my holiday photos/a cat.jpg", "");
  for (const std::string whole : {"my holiday photos/a cat.jpg", "`stoker list recipe quickstart`",
                                  "stoker train 'runs/a, b' --fresh", "26.4 MB"}) {
    for (int columns = 10; columns < 60; ++columns)
      EXPECT_THAT(wrap("some words before " + whole + ", and some after", columns), HasSubstr(whole));
  }
}

TEST_F(Terminal, WrappingCountsColumnsAndKeepsFieldsTogether) {
  EXPECT_EQ(wrap("one two three four", 10), "one two\n  three\n  four");
  EXPECT_EQ(wrap("猫猫 猫猫 猫猫", 10), "猫猫 猫猫\n  猫猫");
  EXPECT_EQ(wrap("step 100  loss 0.25", 16), "step 100\n  loss 0.25");
  EXPECT_EQ(truncate_line("step 100  loss 0.25", 16), "step 100");
}

TEST_F(Terminal, ATableNarrowsItsFirstColumnBeforeItIsStacked) {
  const std::vector<Words> rows{{"layer", "size"}, {"a.long.layer.name", "10"}, {"fc", "5"}};
  EXPECT_EQ(format_table(rows, 1, 0), "layer              size\na.long.layer.name    10\nfc                    5\n");
  EXPECT_EQ(format_table(rows, 1, 18),
            "layer         size\na.long.layer.name\n                10\nfc               5\n");
  EXPECT_EQ(format_table({{"samples", "recall"}, {"7", "0.5"}}, 0, 14), "samples 7\n    recall 0.5\n");
}

}  // namespace
}  // namespace stoker::test
