#include "stoker/base/files.h"

#include "stoker/base/process.h"
#include "stoker/base/text.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Files = InScratchFolder;

TEST_F(Files, AStagedFolderReplacesTheOldOneWholeOrNotAtAll) {
  write("best/old", "1");
  {
    const Staged abandoned("best");
    write(abandoned.path() / "half", "2");
  }
  EXPECT_THAT(names_in("best"), ElementsAre("old"));
  {
    Staged staged("best");
    write(staged.path() / "new", "3");
    staged.publish();
  }
  EXPECT_THAT(names_in("best"), ElementsAre("new"));
  EXPECT_THAT(names_in(".", /*hidden=*/true), ElementsAre("best"));
}

TEST_F(Files, RecoveryMendsAKillBetweenRenames) {
  write(".best.stoker-replaced/weights", "1");
  write(".best.0a1b2c3d.stoker-partial/weights", "2");
  write_all(".", {{".notes.partial", "someone else's"}, {".notes.replaced", "also"}});
  Staged::recover(".");
  EXPECT_THAT(names_in(".", /*hidden=*/true), ElementsAre(".notes.partial", ".notes.replaced", "best"));
  EXPECT_EQ(read("best/weights"), "1");
}

TEST_F(Files, AQuotedWordReachesTheShellUnchanged) {
  const std::string word = "it's a $HOME; `x` \"é\" *";
  EXPECT_EQ(Process({"sh", "-c", "printf %s " + shell_quote(word)}, {.output = "echoed"}).wait(), 0);
  EXPECT_EQ(read("echoed"), word);
}

}  // namespace
}  // namespace stoker::test
