#include "stoker/config/duration.h"

#include "tests/support/checks.h"

namespace stoker::test {
namespace {

TEST(Duration, ReadsWhatPeopleWrite) {
  EXPECT_EQ(Duration::parse("1 epoch")->str(), "1 epoch");
  EXPECT_EQ(Duration::parse("1 Epochs")->str(), "1 epoch");
  EXPECT_EQ(Duration::parse("0.5epochs")->str(), "0.5 epochs");
  EXPECT_EQ(Duration::parse(" 20_000  samples ")->str(), "20000 samples");
  EXPECT_EQ(Duration::parse("1e3 steps")->str(), "1000 steps");
  for (const char* text : {"", "10", "epochs", "-1 steps", "1.5 steps", "3 days", "nan epochs", "1e99 steps"}) {
    EXPECT_FALSE(Duration::parse(text)) << text;
  }
}

TEST(Duration, TicksOnceForEachMultiple) {
  const Duration tenth = Duration::epochs(0.1);
  std::vector<int> ticks;
  for (int step = 1; step <= 60; ++step) {
    if (tenth.crosses_multiple({.epochs = (step - 1) / 60.0}, {.epochs = step / 60.0})) ticks.push_back(step);
  }
  EXPECT_THAT(ticks, ElementsAre(6, 12, 18, 24, 30, 36, 42, 48, 54, 60));
  EXPECT_FALSE(Duration::parse("2 minutes")->reached({.seconds = 119}));
  EXPECT_TRUE(Duration::parse("2 minutes")->reached({.seconds = 120}));
}

}  // namespace
}  // namespace stoker::test
