#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/completion.h"
#include "stoker/recipe/recipe_files.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/checkout.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Help = InScratchFolder;

TEST_F(Help, TheReferenceIsUpToDate) {
  EXPECT_EQ(read(checkout() / "docs/reference.md"), cli::recipe_reference(builtin_components()))
      << "run: ./dev run list --markdown > docs/reference.md";
}

TEST_F(Help, EveryCommandHasExamplesAndFitsIn80Columns) {
  for (const std::string command :
       {"", "train", "eval", "predict", "export", "summary", "plan", "sweep", "report", "list", "completion"}) {
    const Result result = stoker(command.empty() ? Words{"--help"} : Words{command, "--help"});
    EXPECT_EQ(result.status, 0) << command;
    EXPECT_THAT(result.output, mentions("\nExamples:\n", "\n    stoker " + command));
    for (const std::string& line : split(result.output, '\n')) EXPECT_LE(line.size(), 80U) << line;
  }
}

TEST_F(Help, TheListStartsWithTheRecipesAndHowToRunOne) {
  const std::string list = stoker({"list"}).output;
  const std::string start = list.substr(0, list.find("\nComponents"));
  EXPECT_THAT(split(start, '\n').at(2), ::testing::StartsWith("  quickstart "));
  for (const auto& [name, text] : builtin_recipes()) EXPECT_THAT(start, HasSubstr("\n  " + name + " "));
  EXPECT_THAT(start, mentions("stoker train quickstart\n", "stoker list recipe quickstart\n"));
  EXPECT_THAT(start, Not(HasSubstr("\nmodel:")));
}

TEST_F(Help, AMistypedCommandOrFlagGetsASuggestion) {
  for (const auto& [arguments, hint] : std::vector<std::pair<Words, std::string>>{
           {{"trian", "quickstart"}, "did you mean train?"},
           {{"evaluate"}, "did you mean eval?"},
           {{"xyzzy"}, "choose from train, eval"},
           {{"--verison"}, "did you mean --version?"},
           {{"train", "quickstart", "--frsh"}, "did you mean --fresh?"},
           {{"eval", "run", "--check=last"}, "did you mean --checkpoint?"},
           {{"plan", "quickstart", "--rank", "2"}, "did you mean --ranks?"},
           {{"train", "quickstart", "--optimizer.lr", "1"}, "without dashes, as in optimizer.lr="},
           {{"tr\x1b[2J"}, R"(no command tr\x1b[2J)"}}) {
    const Result result = stoker(arguments);
    EXPECT_EQ(result.status, 2) << hint;
    EXPECT_THAT(result.errors, HasSubstr(hint));
    EXPECT_EQ(result.output, "");
  }
}

TEST_F(Help, CompletesCommandsFlagsRecipesAndKeys) {
  const auto complete = [](const std::string& line) {
    return cli::complete(line, {{"train", {"--out", "--fresh"}}, {"list", {}}}, builtin_components());
  };
  EXPECT_THAT(complete("stoker t"), ElementsAre("train"));
  EXPECT_THAT(complete("stoker train  qu"), ElementsAre("quickstart"));
  EXPECT_THAT(complete("stoker train r --f"), ElementsAre("--fresh"));
  EXPECT_THAT(complete("stoker train r --out "), ElementsAre());
  EXPECT_THAT(complete("stoker train r optimizer.nes"), ElementsAre("optimizer.nesterov="));
  EXPECT_THAT(complete("stoker list model le"), ElementsAre("lenet"));

  // Bash itself, with the script and the program.
  const Words bash{"bash", "-c", R"sh(eval "$("$0" completion bash)"; COMP_LINE=$1 COMP_POINT=${#1}
                                      _stoker_complete "$0"; echo "${COMPREPLY[@]}")sh"};
  EXPECT_EQ(stoker({"stoker train r optimizer=ad"}, bash).output, "adam adamw\n");
}

}  // namespace
}  // namespace stoker::test
