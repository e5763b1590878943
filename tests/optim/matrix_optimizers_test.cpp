// What THOR and Muon, which need whole matrices, have to share with all other optimizers; and Muon's formula.
#include "stoker/trainer/setup.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

/// The optimizer and the recipe.
class MatrixOptimizers : public WithRecipes,
                         public ::testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  static std::string file() { return std::get<1>(GetParam()) + ".yaml"; }

  static Words settings() {
    // An epsilon this large keeps AdamW from turning the rounding of a gradient that is truly zero into a step.
    Words words{std::get<0>(GetParam()) == "thor"
                    ? "optimizer={type: thor, frequency: 3, first_stage_steps: 2, block_size: 20, eps: 1e-3}"
                    : "optimizer={type: muon, eps: 1e-3}",
                "train={duration: 8 steps, eval_every: never, threads: 1}", "checkpoint.every=8 steps"};
    if (file() == "images.yaml") words.emplace_back("model={norm: group, groups: 2}");
    return words;
  }
};

INSTANTIATE_TEST_SUITE_P(, MatrixOptimizers,
                         ::testing::Combine(::testing::Values("thor", "muon"),
                                            ::testing::Values("images", "bert", "pairs")),
                         [](const auto& which) { return std::get<0>(which.param) + "_" + std::get<1>(which.param); });

TEST_P(MatrixOptimizers, KeepBothPromises) {
  const auto weights = [](const std::string& folder, const Words& layout, const std::string& stop_at = "") {
    run(folder, recipe(settings() + layout, file()), stop_at);
    return flatten(saved(folder));
  };
  const at::Tensor start = weights("paused", {}, "0 steps");
  const at::Tensor first = weights("paused", {}, "1 step") - start;
  const at::Tensor whole = weights("unbroken", {}) - start;
  EXPECT_LT(
      distance(weights("cut", {"train={micro_batch_size: 3, recompute: all, loss_scale: dynamic}"}) - start, whole),
      1e-4);
  EXPECT_LT(distance(weights("bf16", {"train.precision=bf16"}, "1 step") - start, first), 0.5);

  weights("paused", {}, "3 steps");
  fs::copy("paused", "moved", fs::copy_options::recursive);
  weights("paused", {});
  expect_identical_runs("paused", "unbroken");

  const Result result =
      stoker({"train", "moved", "parallel={data: 3, zero: 2, bucket_size: 1 kB}", "train.micro_batch_size=4"});
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_LT(distance(flatten(saved("moved")) - start, whole), 1e-4);
}

using Muon = WithRecipes;

/// By the singular values, each of which the iteration takes through the same polynomial.
at::Tensor orthogonalized(const at::Tensor& matrix) {
  auto [u, s, v] = at::linalg_svd(matrix / (matrix.norm() + 1e-7), /*full_matrices=*/false);
  for (int step = 0; step < 5; ++step) s = 3.4445 * s - 4.7750 * s.pow(3) + 2.0315 * s.pow(5);
  return (u * s).mm(v) *
         std::sqrt(std::max(1.0, static_cast<double>(matrix.size(0)) / static_cast<double>(matrix.size(1))));
}

TEST_F(Muon, IsItsFormula) {
  const auto is_hidden = [](const std::string& name) {
    return name.ends_with("conv.weight") || name.ends_with("proj.weight") || name.find("fc1.w") != std::string::npos ||
           name.find("fc2.w") != std::string::npos;
  };
  for (const char* file : {"images.yaml", "pairs.yaml"}) {
    stoker::Setup setup(recipe({"optimizer={type: muon, weight_decay: 0.1, eps: 1e-3}"}, file));
    std::map<std::string, std::array<at::Tensor, 3>> states;
    for (const auto& entry : setup.engine.parameters().entries()) {
      const at::Tensor w = entry.tensor.detach().to(at::kDouble);
      states[entry.name] = {w, at::zeros_like(w), at::zeros_like(w)};
    }
    for (int step = 1; step <= 3; ++step) {
      setup.engine.train(setup.data->for_training()->load(BatchPlan{48, 16}.slots(step)), step, 0.05);
      for (const auto& entry : setup.engine.parameters().entries()) {
        auto& [w, m, v] = states[entry.name];
        const at::Tensor g = entry.tensor.grad().to(at::kDouble);
        if (is_hidden(entry.name)) {
          m = 0.95 * m + g;
          w = w - 0.05 * (orthogonalized((g + 0.95 * m).flatten(1)).view(w.sizes()) + 0.1 * w);
        } else {
          m = 0.9 * m + 0.1 * g;
          v = 0.999 * v + 0.001 * g * g;
          w = w - 0.01 * (m / (1 - std::pow(0.9, step)) / ((v / (1 - std::pow(0.999, step))).sqrt() + 1e-3) + 0.1 * w);
        }
        EXPECT_LT(distance(entry.tensor, w), 1e-5) << entry.name;
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
