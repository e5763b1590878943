#include "stoker/trainer/summary.h"

#include "stoker/base/log.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/rehearsal.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

Summary measure(const Recipe& recipe, const Json& schema, const Batch& share) {
  const EngineOptions& options = recipe.train.engine;
  const auto task = recipe.task.build({schema});
  const auto model = recipe.model.build({schema});
  Footprint footprint = recipe.source.at("parallel").blame([&] {
    return Footprint(*model, *task, recipe.optimizer, options, recipe.parallel);
  });

  Summary summary{footprint.layers(share.slice(0, 1))};
  summary.is_rehearsed = Rehearsal::device().is_meta();
  for (const Footprint::Layer& layer : summary.layers) {
    summary.parameters += layer.parameters;
    summary.flops += layer.flops;
  }
  summary.memory_limit = options.memory_limit ? options.memory_limit->bytes
                                              : MemoryBudget::usual_cpu_bytes(recipe.parallel.data.value_or(1));
  const auto memory_with = [&](int64_t size) { return footprint.memory(share, size, recipe.loader.depth(at::kCPU)); };
  summary.micro_batch_size = std::min(share.size(), options.micro_batch_size.samples.value_or(share.size()));
  if (options.micro_batch_size.is_auto) {
    const auto fits = [&](int64_t size) { return memory_with(size).total() <= summary.memory_limit; };
    summary.micro_batch_size = std::max<int64_t>(1, largest_that_fits(share.size(), fits));
  }
  summary.memory = memory_with(summary.micro_batch_size);
  return summary;
}

}  // namespace

Json Summary::json() const {
  Json rows = Json::array();
  for (const Footprint::Layer& layer : layers) {
    rows.push_back({{"name", layer.name},
                    {"operation", layer.operation},
                    {"shape", layer.shape},
                    {"parameters", layer.parameters},
                    {"flops", layer.flops}});
  }
  return {{"parameters", parameters},
          {"flops", flops},
          {"micro_batch_size", micro_batch_size},
          {"peak_memory_bytes", memory.total()},
          {"memory_bytes",
           {{"weights", memory.weights},
            {"gradients", memory.gradients},
            {"optimizer", memory.optimizer},
            {"buckets", memory.buckets},
            {"batches", memory.batches},
            {"activations", memory.activations}}},
          {"layers", rows}};
}

Summary summarize(const Recipe& recipe) {
  const int64_t ranks = recipe.parallel.data.value_or(1);
  install_caching_allocator();
  share_cores(ranks, ranks);
  at::set_num_threads(static_cast<int>(recipe.train.engine.threads.value_or(available_cores())));

  const auto data = recipe.build_data();
  const BatchPlan plan = recipe.plan(*data);
  const Batch share = data->for_training()->load(plan.slots(plan.heaviest_step(), {0, ranks}));
  try {
    const Rehearsal rehearsal;
    return measure(recipe, data->schema(), share);
  } catch (const c10::Error&) {
    log::info("the model has parts that cannot be rehearsed, so one step is really run");
    return measure(recipe, data->schema(), share);
  }
}

}  // namespace stoker
