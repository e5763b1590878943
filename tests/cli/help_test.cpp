#include "stoker/cli/commands.h"
#include "stoker/cli/completion.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Help = InScratchFolder;

TEST_F(Help, TheReferenceIsUpToDate) {
  EXPECT_EQ(read(STOKER_SOURCE_DIR "/docs/reference.md"), cli::recipe_reference(builtin_components()))
      << "run: ./dev run list --markdown > docs/reference.md";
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
