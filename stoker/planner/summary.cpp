#include "stoker/planner/summary.h"

#include "stoker/planner/estimator.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/runtime/threads.h"

namespace stoker {

Json Summary::json() const {
  Json rows = Json::array();
  for (const ModelProfile::Layer& layer : layers) {
    rows.push_back({{"name", layer.name},
                    {"operation", layer.operation},
                    {"shape", layer.shape},
                    {"parameters", layer.parameters},
                    {"flops", layer.flops},
                    {"tuned", layer.is_tuned && !layer.operation.empty()}});
  }
  return {{"parameters", parameters},
          {"flops", flops},
          {"tuned_flops", tuned_flops},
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
          {"offloaded_bytes", offloaded_bytes},
          {"stages", stages},
          {"pipeline_ranks", describe(rank_estimates)},
          {"layers", rows}};
}

Summary summarize(const Recipe& recipe) {
  const EngineOptions& options = recipe.train.engine;
  const ParallelOptions& parallel = recipe.parallel;
  const int64_t ranks = parallel.shape().ranks();
  share_cores(ranks, ranks);
  use_threads(options.threads.value_or(available_cores()));

  Estimator estimator(recipe, *build_data(recipe));
  Summary summary{estimator.layers()};
  for (const ModelProfile::Layer& layer : summary.layers) {
    summary.parameters += layer.parameters;
    summary.flops += layer.flops;
    if (layer.is_tuned && options.kernels == kernels::Backend::kTuned && options.precision != Precision::kFp64)
      summary.tuned_flops += layer.flops;
  }
  if (!options.device.is_gpu() || options.memory_limit) {
    summary.budget.emplace(options, at::kCPU, ranks);
  } else if (gpu_count() > 0) {
    summary.budget.emplace(options, DeviceChoice().resolve(0, 1, gpu_count()), ranks);
  }
  const int64_t share = estimator.share(parallel);
  summary.micro_batch_size =
      options.micro_batch_size.is_auto && summary.budget
          ? std::max<int64_t>(1, estimator.automatic_micro_batch_size(parallel, summary.budget->bytes()))
          : std::min(share, options.micro_batch_size.samples.value_or(share));
  const StepEstimate estimate = estimator.estimate(parallel);
  summary.stages = estimate.stages().sizes();
  summary.rank_estimates = estimator.rank_estimates(estimate, parallel, summary.micro_batch_size, options.recompute);
  summary.memory = largest_by_memory(summary.rank_estimates).memory;
  summary.offloaded_bytes = largest_by_memory(summary.rank_estimates).offloaded_bytes;
  summary.is_dry_run = estimator.is_dry_run();
  return summary;
}

Json describe(const std::vector<RankEstimate>& rank_estimates) {
  Json all = Json::array();
  for (const RankEstimate& rank : rank_estimates)
    all.push_back({{"peak_memory_bytes", rank.memory.total()},
                   {"offloaded_bytes", rank.offloaded_bytes},
                   {"sent_bytes", rank.sent.bytes},
                   {"sent_rounds", rank.sent.rounds}});
  return all;
}

}  // namespace stoker
