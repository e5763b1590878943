#include "tests/support/ranks.h"

namespace stoker::test {

void launch(const std::string& folder, const Words& arguments, const std::string& file) {
  const Result result = toy_stoker(Words{"train", file, "--out", folder, "train.threads=1"} + arguments);
  ASSERT_EQ(result.status, 0) << result.errors;
}

at::Tensor weights(const std::string& folder, int step) {
  return flatten(saved(fmt::format("{}/checkpoints/step-{}", folder, step)));
}

void expect_same_results(const fs::path& a, const fs::path& b, double tolerance) {
  const std::vector<Json> ours = results(a);
  const std::vector<Json> theirs = results(b);
  ASSERT_EQ(ours.size(), theirs.size());
  for (size_t i = 0; i < ours.size(); ++i) {
    for (const auto& [name, value] : theirs[i].items()) {
      if (value.is_number_float()) {
        EXPECT_NEAR(ours[i].at(name), value, tolerance * std::abs(value.get<double>())) << name;
      } else {
        EXPECT_EQ(ours[i].at(name), value) << name;
      }
    }
  }
}

void expect_same_training(const std::string& folder, const std::string& reference, int steps, double tolerance) {
  const at::Tensor start = weights(reference, 0);
  EXPECT_LT(distance(weights(folder, 1) - start, weights(reference, 1) - start), tolerance);
  EXPECT_LT(distance(weights(folder, steps), weights(reference, steps)), tolerance);
  EXPECT_LT(distance(flatten(saved(folder, Checkpoint::kOptimizerFile)),
                     flatten(saved(reference, Checkpoint::kOptimizerFile))),
            tolerance);
  expect_same_results(folder, reference, tolerance);
}

}  // namespace stoker::test
