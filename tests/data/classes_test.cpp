#include "stoker/base/random.h"
#include "stoker/recipe/initial_weights.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Classes = WithRecipes;
using Rows = std::vector<std::pair<std::string, int>>;

std::unique_ptr<DataSource> source(const Rows& rows, const Words& overrides = {}) {
  write("labels.csv", labelled_table(rows));
  return build_data(recipe(overrides, "labels.yaml"));
}

/// Returns "NAME:COUNT" for each class of the training split.
Words classes(const Rows& rows, const Words& overrides = {}) {
  const Json schema = source(rows, overrides)->schema();
  Words all;
  for (const std::string name : schema["classes"])
    all.push_back(fmt::format("{}:{}", name, schema["class_counts"][all.size()].get<int>()));
  return all;
}

TEST_F(Classes, DifferencesThatCannotBeSeenMakeNoClass) {
  EXPECT_THAT(
      classes(
          {{"café", 3}, {"cafe\u0301", 1}, {" café\u00a0", 1}, {"\u200bcafé", 1}, {"not  good", 1}, {"not good", 2}}),
      ElementsAre("café:6", "not good:3"));
  EXPECT_THAT(classes({{"10", 2}, {"2.0", 2}, {"2", 1}}), ElementsAre("2:3", "10:2"));
  EXPECT_THAT(classes({{"1", 2}, {"1,000", 2}}), ElementsAre("1:2", "1,000:2"));
}

TEST_F(Classes, WhatIsAmbiguousIsRefusedUntilTheyAreListed) {
  const Rows mixed{{"pos", 4}, {"neg", 4}, {"Pos", 2}};
  EXPECT_THAT([&] { classes(mixed); }, is_refused("Pos (", "labels.csv:10, 2 in all", "pos (", "data.classes"));
  EXPECT_THAT(classes(mixed, {"data.classes=[pos, neg]"}), ElementsAre("pos:6", "neg:4"));
  EXPECT_THAT(classes(mixed, {"data.classes=[Pos, pos, neg]"}), ElementsAre("Pos:2", "pos:4", "neg:4"));
  EXPECT_THAT([&] { classes(mixed, {"data.classes=[pos, bad]"}); },
              is_refused("labels.csv:6", "neg is not in data.classes"));

  for (const auto& [label, reason] : {std::pair{"NaN", "missing value"},
                                      {"a, b", "list of labels"},
                                      {"['a']", "list of labels"},
                                      {"3.5", "a score"}}) {
    const Rows rows{{"a", 5}, {"b", 5}, {label, 2}};
    EXPECT_THAT([&] { classes(rows); }, is_refused("labels.csv:12", reason, "data.classes"));
  }
}

TEST_F(Classes, AHeadingAboveNumberedColumnsIsNoClass) {
  write("labels.csv", labelled_table({{"up", 5}, {"down", 5}}).replace(0, 10, "review,polarity"));
  EXPECT_THAT([] { build_data(recipe({"data={text: 1, label: 2}"}, "labels.yaml")); },
              is_refused("labels.csv:1", "polarity looks like a heading"));
}

TEST_F(Classes, TextThatTheModelCannotSeeIsRefused) {
  for (const auto& [text, reason] : {std::pair{" ", "text is empty in 2 of the 2 rows"}, {"книга хорошая", "[UNK]"}}) {
    write("labels.csv", fmt::format("text,label\n{0},a\n{0},b\n", text));
    EXPECT_THAT([] { build_data(recipe({}, "labels.yaml")); }, is_refused("labels.csv", reason));
  }
}

TEST_F(Classes, AFolderOfAllSplitsTrainsOnlyOnItsTrainingFile) {
  for (const auto& [name, rows] : {std::pair{"train", 10}, {"dev", 3}, {"test", 4}})
    write(fmt::format("set/{}.csv", name), labelled_table({{"a", rows}, {"b", rows}}));
  EXPECT_THAT(classes({}, {"data={train: set, eval: set/dev.csv, test: ./set/test.csv}"}), ElementsAre("a:10", "b:10"));
  EXPECT_THAT(
      [] { classes({}, {"data={train: set, eval: set/test.csv, test: set/test.csv}", "checkpoint.best=loss"}); },
      is_refused("data.eval and data.test both have", "test.csv"));
}

TEST_F(Classes, AreLoggedWithTheirCounts) {
  run("run", recipe({"data.holdout=0.25"}, "labels.yaml"), "0 steps");
  EXPECT_THAT(read("run/train.log"), mentions("even (15), odd (15)", "from a holdout of the training data"));
}

TEST_F(Classes, KeepTheirSharesInHoldoutsAndLimits) {
  for (int64_t trial = 0; trial < 30; ++trial) {
    const Random draws(trial);
    const Rows rows{{"a", 20 + draws.below(0, 300)}, {"b", 2 + draws.below(1, 40)}, {"only", 1}};
    const double share = 0.05 * static_cast<double>(1 + draws.below(2, 8));
    const Json kept = source(rows, {fmt::format("data.holdout={}", share)})->schema()["class_counts"];
    const Json limited = source(rows, {"data.limit.train=20"})->schema()["class_counts"];
    for (size_t i = 0; i < rows.size(); ++i) {
      SCOPED_TRACE(fmt::format("{} with a holdout of {}", rows, share));
      EXPECT_NEAR(kept[i].get<double>(), (1 - share) * rows[i].second, 1);
      EXPECT_NEAR(limited[i].get<double>(), 20.0 * rows[i].second / (rows[0].second + rows[1].second + 1), 2);
      EXPECT_GE(std::min(kept[i], limited[i]), 1) << "every class is trained on";
    }
  }
}

}  // namespace
}  // namespace stoker::test
