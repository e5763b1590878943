#include "stoker/trainer/setup.h"

#include <algorithm>

#include "stoker/base/stopwatch.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {
namespace {

std::unique_ptr<Model> build_model(const Recipe& recipe, const Json& schema) {
  at::manual_seed(recipe.seed);  // Stock modules initialise themselves from LibTorch's generator.
  return recipe.model.build({schema});
}

}  // namespace

Setup::Setup(Recipe from)
    : recipe(std::move(from)),
      data(recipe.data.build({})),
      schema(data->schema()),
      task(recipe.task.build({schema})),
      model(build_model(recipe, schema)),
      engine(*model, *task, recipe.optimizer, recipe.train.engine, recipe.seed) {}

std::optional<Stretch> Setup::evaluate(Split split, const std::function<bool()>& should_stop) {
  const Stopwatch watch;
  reset_peak_memory();
  const TrainOptions& train = recipe.train;
  const auto dataset = data->for_evaluation(split);
  const int64_t as_in_training = std::min(train.batch_size, train.engine.micro_batch_size.value_or(train.batch_size));
  const BatchPlan plan{.samples = dataset->size(), .batch_size = train.eval_batch_size.value_or(as_in_training)};
  Loader loader(dataset, plan, recipe.loader, 0, plan.steps_per_epoch());
  Totals totals;
  for (int64_t step = 0; step < plan.steps_per_epoch(); ++step) {
    if (should_stop()) return std::nullopt;
    totals += engine.evaluate(loader.next()).read();
  }
  return Stretch{totals, watch.seconds(), memory_use().peak};
}

void Setup::load_weights(const fs::path& file) const { load_tensors(SafetensorsReader(file), model->state()); }

}  // namespace stoker
