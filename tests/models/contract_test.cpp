// What every registered model must do. A new model is covered without a change here.
#include "stoker/checkpoint/selection.h"
#include "stoker/inference/export.h"
#include "stoker/trainer/builtins.h"
#include "stoker/trainer/setup.h"
#include "tests/support/ranks.h"

namespace stoker::test {
namespace {

class EveryModel : public WithRecipes, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Returns the gradient of each parameter after one step.
  static std::map<std::string, at::Tensor> gradients(const Recipe& settings) {
    stoker::Setup setup(settings);
    setup.engine.train(setup.data->for_training()->load(BatchPlan{16, 16}.slots(0)), 0, 0);
    std::map<std::string, at::Tensor> all;
    for (const auto& entry : setup.engine.parameters().entries())
      all[entry.name] = entry.tensor.grad().to(at::kDouble, false, true);
    return all;
  }

  /// Returns the override that makes a model's result independent of its micro-batches, if it has a batch norm.
  static Words without_batch_norm(const SmallModel& model) {
    return Source{model.recipe().write(), ""}.at("model.norm").value.text == "batch" ? Words{"model.norm=group"}
                                                                                     : Words();
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryModel, ::testing::ValuesIn(model_names()), [](const auto& name) { return name.param; });

TEST_P(EveryModel, HasTheReferencesGradientsOnTheTunedKernels) {
  const SmallModel model = small_model(GetParam(), 40);
  const auto exact = gradients(model.recipe({"train.precision=fp64"}));
  const auto reference = gradients(model.recipe({"train.kernels=aten"}));
  const auto tuned = gradients(model.recipe({"train.kernels=tuned"}));
  const auto norm_of = [](const at::Tensor& tensor) { return tensor.norm().item<double>(); };
  // A gradient that is truly zero, as that of an attention key's bias, is all rounding. So errors are measured against
  // the whole model's gradient too.
  const double floor = 1e-7 * norm_of(flatten({exact.begin(), exact.end()}));
  // ReLU and max-pooling turn rounding into jumps, so a deep network is held to what float32 itself achieves in ATen.
  const double reference_error =
      distance(flatten({reference.begin(), reference.end()}), flatten({exact.begin(), exact.end()}));
  for (const auto& [name, expected] : exact) {
    EXPECT_GT(norm_of(tuned.at(name)), 0) << name;
    EXPECT_LT(norm_of(tuned.at(name) - expected), std::max(1e-4, 10 * reference_error) * norm_of(expected) + floor)
        << name;
  }
}

TEST_P(EveryModel, GivesTheResultOfOneProcessOnASplitLayout) {
  const SmallModel model = small_model(GetParam(), 24);
  const Words settings = model.settings + without_batch_norm(model) +
                         Words{"train={duration: 1 step, eval_every: 1 step, precision: fp64, micro_batch_size: 3}",
                               "optimizer.momentum=0", "data.limit.eval=3", "checkpoint.keep=all"};
  const Recipe alone = recipe(settings, model.file);
  run("one", alone, "0 steps");
  run("one", alone);

  const auto split = alone.build_model({build_data(alone)->schema(), Group::fake({0, 2})});
  const int tensor = std::ranges::any_of(split->parameters(), &nn::Parameter::is_split) ? 2 : 1;
  launch("many", settings + Words{fmt::format("parallel={{data: 2, zero: 3, pipeline: 2, tensor: {}}}", tensor)},
         model.file);
  EXPECT_LT(distance(weights("many", 1) - weights("one", 0), weights("one", 1) - weights("one", 0)), 1e-9);
  expect_same_results("many", "one", 1e-9);

  if (!split->heads) return;
  launch("tokens", settings + Words{"parallel.sequence=3"}, model.file);
  EXPECT_LT(distance(weights("tokens", 1) - weights("one", 0), weights("one", 1) - weights("one", 0)), 1e-9);
  expect_same_results("tokens", "one", 1e-9);
}

TEST_P(EveryModel, ComesBackFromItsExportThroughModelAuto) {
  const SmallModel model = small_model(GetParam(), 24);
  const Words one_step{"train={duration: 1 step, eval_every: 1 step}", "optimizer.momentum=0", "data.limit.eval=3"};
  run("origin", model.recipe(one_step));
  export_model(select_checkpoint("origin"), "export", builtin_components());

  const Recipe imported = model.recipe(one_step + Words{"model=auto", "init.from=export"});
  EXPECT_EQ(imported.model.name(), GetParam());
  stoker::Setup setup(imported);
  setup.import_weights(InitialWeights(imported).get());
  EXPECT_TRUE(flatten(setup.model->state()).equal(flatten(saved("origin"))));
  EXPECT_NEAR(setup.evaluate(Split::kEval)->totals.loss(), metrics("origin").back()["loss"], 1e-6);
}

}  // namespace
}  // namespace stoker::test
