#include "stoker/optim/schedule.h"

#include "stoker/formats/yaml.h"
#include "stoker/trainer/builtins.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

/// At a rate of 1, with two steps to an epoch.
std::unique_ptr<Schedule> make(const std::string& yaml, const std::string& duration = "3 epochs") {
  Choice<Schedule> choice;
  Codec<Choice<Schedule>>::read({parse_yaml(yaml, "r.yaml"), "schedule"}, builtin_components(), choice);
  return choice.build({1, {.samples = 7, .batch_size = 4}, *Duration::parse(duration), {"loss", "accuracy"}});
}

void expect_rates(const std::string& yaml, const std::vector<double>& rates) {
  const auto schedule = make(yaml);
  for (int64_t step = 0; const double rate : rates)
    EXPECT_NEAR(schedule->rate(step++), rate, 1e-12) << yaml << " at " << step;
}

TEST(Schedule, FollowsItsFormula) {
  const double root_half = std::sqrt(0.5);
  expect_rates("{type: constant, warmup: 2 epochs}", {0.25, 0.5, 0.75, 1, 1});
  expect_rates("{type: cosine, warmup: 2 steps}", {0.5, 1, 1, (1 + root_half) / 2, 0.5, (1 - root_half) / 2, 0, 0});
  expect_rates("{type: polynomial, over: 4 steps, end_lr: 0.2}", {1, 0.8, 0.6, 0.4, 0.2, 0.2});
  expect_rates("{type: polynomial, over: 2 steps, power: 2}", {1, 0.25, 0});
  expect_rates("{type: step, milestones: [1 epoch, 8 samples], factor: 0.5}", {1, 1, 0.5, 0.25, 0.25});
  expect_rates("{type: exponential, factor: 0.5, end_lr: 0.2}", {1, 1, 0.5, 0.5, 0.25, 0.25, 0.2});
  expect_rates("{type: exponential, factor: 0.25, smooth: true, over: 2 steps}", {1, 0.5, 0.25, 0.25});
  expect_rates("{type: inverse_sqrt, warmup: 2 steps}", {0.5, 1, std::sqrt(2.0 / 3), root_half});
}

TEST(Schedule, PlateauCutsTheRateAcrossResumes) {
  Json state;
  std::vector<double> rates;
  for (const double accuracy : {0.5, 0.4, 0.4, 0.6, 0.6, 0.5, 0.5, 0.5}) {
    const auto schedule = make("{type: plateau, metric: accuracy, patience: 1, factor: 0.5, end_lr: 0.2}");
    if (!state.is_null()) schedule->restore(state);
    schedule->observe({{"accuracy", accuracy}}, 0);
    rates.push_back(schedule->rate(0));
    state = Json::parse(schedule->state().dump());
  }
  EXPECT_THAT(rates, ElementsAre(1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.2));
}

TEST(Schedule, RefusesWhatWouldDependOnTheClock) {
  EXPECT_THAT([] { make("cosine", "5 minutes"); }, is_refused("schedule.over", "train.duration is a time"));
  EXPECT_THAT([] { make("{type: constant, warmup: 1 minute}"); }, is_refused("r.yaml:1", "schedule.warmup"));
  EXPECT_EQ(make("{type: cosine, over: 2 steps}", "5 minutes")->rate(1), 0.5);
}

}  // namespace
}  // namespace stoker::test
