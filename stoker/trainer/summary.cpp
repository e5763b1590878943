#include "stoker/trainer/summary.h"

#include "stoker/engine/memory_budget.h"
#include "stoker/runtime/threads.h"
#include "stoker/trainer/forecaster.h"

namespace stoker {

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
            {"activations", memory.activations},
            {"update", memory.update}}},
          {"stages", stages},
          {"pipeline_ranks", describe(loads)},
          {"layers", rows}};
}

Summary summarize(const Recipe& recipe) {
  const EngineOptions& options = recipe.train.engine;
  const ParallelOptions& parallel = recipe.parallel;
  const int64_t ranks = parallel.shape().ranks();
  share_cores(ranks, ranks);
  use_threads(options.threads.value_or(available_cores()));

  Forecaster forecaster(recipe, *recipe.build_data());
  Summary summary{forecaster.layers()};
  for (const Footprint::Layer& layer : summary.layers) {
    summary.parameters += layer.parameters;
    summary.flops += layer.flops;
  }
  summary.memory_limit = options.memory_limit ? options.memory_limit->bytes : MemoryBudget::usual_cpu_bytes(ranks);
  const int64_t share = forecaster.share(parallel);
  summary.micro_batch_size =
      options.micro_batch_size.is_auto
          ? std::max<int64_t>(1, forecaster.automatic_micro_batch_size(parallel, summary.memory_limit))
          : std::min(share, options.micro_batch_size.samples.value_or(share));
  const Forecast forecast = forecaster.forecast(parallel);
  summary.stages = forecast.stages().sizes();
  summary.loads = forecaster.loads(forecast, parallel, summary.micro_batch_size, options.recompute);
  summary.memory = fullest(summary.loads).memory;
  summary.is_rehearsed = forecaster.is_rehearsed();
  return summary;
}

Json describe(const std::vector<Load>& loads) {
  Json all = Json::array();
  for (const Load& load : loads)
    all.push_back({{"peak_memory_bytes", load.memory.total()}, {"sent_bytes", load.sent_bytes}});
  return all;
}

}  // namespace stoker
