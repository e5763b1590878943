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

Setup::Setup(Recipe from, const Group& group)
    : recipe(std::move(from)),
      data(recipe.data.build({})),
      schema(data->schema()),
      task(recipe.task.build({schema})),
      model(build_model(recipe, schema)),
      engine(recipe.source.blame([&] {
        return Engine(*model, *task, recipe.optimizer, recipe.train.engine, recipe.seed, {group, recipe.parallel});
      })) {}

std::optional<Stretch> Setup::evaluate(Split split, const std::function<bool()>& should_stop) {
  const Stopwatch watch;
  reset_peak_memory(engine.device());
  const Group& group = engine.group();
  const auto dataset = data->for_evaluation(split);
  const int64_t as_in_training = Partition{0, group.size(), recipe.train.engine.micro_batch_size}
                                     .rounds(recipe.train.batch_size)
                                     .front()
                                     .own.size();
  const int64_t on_each_rank = std::min(recipe.train.eval_batch_size.value_or(as_in_training), dataset->size());
  const BatchPlan plan{.samples = dataset->size(), .batch_size = on_each_rank * group.size()};
  Loader loader(dataset, plan, recipe.loader, {0, plan.steps_per_epoch()},
                {{group.rank(), group.size()}, engine.device()});

  std::vector<Tally> tallies;
  while (std::ssize(tallies) < plan.steps_per_epoch() && !should_stop())
    tallies.push_back(engine.evaluate(loader.next()));
  Totals totals;
  for (const Tally& tally : tallies) totals += tally.read();
  const Stretch whole = join_ranks({{totals, watch.seconds(), memory_use(engine.device()).peak}}, group).front();
  const std::vector<Json> finished = group.gather(std::ssize(tallies) == plan.steps_per_epoch());
  return std::ranges::all_of(finished, [](const Json& did) { return did.get<bool>(); }) ? std::optional(whole)
                                                                                        : std::nullopt;
}

void Setup::load_weights(const fs::path& file) const { load_tensors(SafetensorsReader(file), model->state()); }

}  // namespace stoker
