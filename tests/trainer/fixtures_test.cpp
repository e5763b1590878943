// Run folders that earlier versions wrote must open whole; see tests/fixtures/write.sh.
#include "stoker/trainer/builtins.h"
#include "tests/support/checkout.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Fixtures = InScratchFolder;

/// The run's own paths led to the folder in which it was written, so this gives it those of `inputs`.
void expect_same_evaluation(const fs::path& run, const std::string& task) {
  const std::string data = "data=" + recipe({}, task + ".yaml").write().json()["data"].dump();
  const Result evaluated = stoker({"eval", run, data, "--checkpoint", "last", "--json"});
  ASSERT_EQ(evaluated.status, 0) << evaluated.errors;
  const auto expected = column(run, "loss", {{"split", "eval"}}).back().get<double>();
  EXPECT_NEAR(Json::parse(evaluated.output)["loss"], expected, 1e-4 * expected);
}

void expect_continues(const fs::path& fixture, const std::string& task) {
  const Result resumed = stoker({"train", task + ".yaml"});
  ASSERT_EQ(resumed.status, 0) << resumed.errors;
  EXPECT_THAT(resumed.errors, HasSubstr("resuming from")) << "the default folder's name has changed";
  const fs::path run = resumed.output.substr(0, resumed.output.find('\n'));

  write("expected/metrics.jsonl", read(fixture / (task + ".jsonl")));
  const Json losses = column(run, "loss");
  const Json expected = column("expected", "loss");
  ASSERT_EQ(column(run, "step"), column("expected", "step"));
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_NEAR(losses[i].get<double>(), expected[i].get<double>(), 1e-4 * expected[i].get<double>()) << "line " << i;
}

TEST_F(Fixtures, ARunOfEachTaskContinuesAsItDidWhenItWasWritten) {
  for (int64_t version = 1; version <= kFormatVersion; ++version) {
    const fs::path fixture = checkout() / "tests/fixtures" / fmt::format("format-{}", version);
    const auto anew = fs::copy_options::recursive | fs::copy_options::overwrite_existing;
    fs::remove_all("runs");
    fs::copy(checkout() / "tests/fixtures" / "inputs", ".", anew);
    fs::copy(fixture / "runs", "runs", anew);
    for (const std::string& name : names_in("runs")) {
      SCOPED_TRACE(fixture / name);
      EXPECT_EQ(stoker({"export", "runs/" + name, "exported/" + name}).status, 0);
      const std::string task = name.substr(0, name.rfind('-'));
      expect_same_evaluation("runs/" + name, task);
      expect_continues(fixture, task);
    }
  }
  EXPECT_EQ(names_in("runs").size(), builtin_components().names("task").size());
}

}  // namespace
}  // namespace stoker::test
