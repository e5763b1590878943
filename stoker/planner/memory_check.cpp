#include "stoker/planner/memory_check.h"

#include "stoker/base/text.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/planner/estimator.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// The factor by which the estimate of activation memory may be too high.
constexpr double kEstimateError = 1.25;

/// Returns why a rank's share of a batch does not fit in `limit` bytes, or nothing if it fits. A rank loads its whole
/// share at once, whatever the micro-batch size.
std::optional<std::string> batch_problem(const Recipe& recipe, const DataSource& data, int64_t data_ranks,
                                         int64_t limit) {
  const BatchPlan plan = recipe.plan(data);
  const auto sample_bytes = static_cast<double>(data.for_training()->load(std::array{Slot{0, Random(0)}}).bytes());
  const int64_t share = ceil_div(plan.samples_in(plan.longest_batch_step()), data_ranks);
  const int64_t evaluated =
      std::min(recipe.train.eval_batch_size.value_or(0), data.for_evaluation(Split::kEval)->size());
  const int64_t held = std::max(share, evaluated) * std::max<int64_t>(1, recipe.loader.depth(at::kCPU));
  const double bytes = sample_bytes * static_cast<double>(held);
  if (bytes <= static_cast<double>(limit)) return std::nullopt;
  return fmt::format(
      "the {} samples that a rank loads at a time take {}. Lower train.{}, use smaller inputs, or raise "
      "train.memory_limit",
      format_count(held), format_bytes(bytes),
      share >= evaluated ? "batch_size, raise parallel.data" : "eval_batch_size");
}

/// Returns why the model and its activations do not fit the budget, or nothing if they fit.
std::optional<std::string> model_problem(const Recipe& recipe, const DataSource& data, const ParallelOptions& parallel,
                                         const MemoryBudget& budget) {
  const auto limit = static_cast<double>(budget.bytes());
  const EngineOptions& options = recipe.train.engine;
  Estimator estimator(recipe, data, Estimator::Effort::kQuick);
  const StepEstimate estimate = estimator.estimate(parallel);
  const auto memory_at = [&](int64_t size) {
    return largest_by_memory(estimator.rank_estimates(estimate, parallel, size, options.recompute)).memory;
  };

  const RankEstimate::Memory least = memory_at(1);
  if (const auto lasting = static_cast<double>(least.weights + least.gradients + least.optimizer); lasting > limit) {
    return fmt::format(
        "the weights, gradients and optimizer state take {} on a rank. Use a smaller model, a higher "
        "train.memory_limit, or more ranks as `stoker plan` lays them out",
        format_bytes(lasting));
  }
  const int64_t size =
      std::min(estimator.share(parallel), options.micro_batch_size.samples.value_or(estimator.share(parallel)));
  const double at_most =
      static_cast<double>(least.total()) + static_cast<double>(least.activations) * static_cast<double>(size);
  if (options.micro_batch_size.is_auto || at_most <= limit) return std::nullopt;
  const auto total = static_cast<double>(memory_at(size).total());
  if (total <= kEstimateError * limit) return std::nullopt;
  return fmt::format("a step takes about {}. {}", format_bytes(total), budget.remedies(size));
}

/// Returns why the offloaded optimizers of a host's ranks do not fit in its memory, or nothing if they fit.
std::optional<std::string> offload_problem(const Recipe& recipe, const DataSource& data,
                                           const ParallelOptions& parallel, const MemoryBudget& budget) {
  Estimator estimator(recipe, data, Estimator::Effort::kQuick);
  const std::vector<RankEstimate> ranks = estimator.rank_estimates(estimator.estimate(parallel), parallel, 1, {});
  const int64_t bytes = std::ranges::max(ranks, {}, &RankEstimate::offloaded_bytes).offloaded_bytes;
  if (bytes <= budget.bytes()) return std::nullopt;
  return fmt::format(
      "the offloaded weights, gradients and optimizer state take {} for a rank. Shard them over more "
      "ranks with parallel.zero, or use LoRA or a smaller model",
      format_bytes(static_cast<double>(bytes)));
}

}  // namespace

void refuse_unless_it_fits(const Recipe& recipe, const DataSource& data, const Group& group) {
  const EngineOptions& options = recipe.train.engine;
  const Group::Place on_host = group.host().place;
  MemoryBudget budget(options, at::kCPU, on_host.size);
  std::optional<std::string> problem;
  try {
    ParallelOptions parallel = recipe.parallel;
    parallel.data = parallel.shape_of(group).data;
    if (options.device.resolve(on_host.rank, on_host.size, gpu_count()).is_cpu()) {
      use_threads(options.threads.value_or(available_cores()));
      problem = batch_problem(recipe, data, *parallel.data, budget.bytes());
      if (!problem) problem = model_problem(recipe, data, parallel, budget);
    } else if (parallel.offload == Offloading::kOptimizer) {
      budget = MemoryBudget({}, at::kCPU, on_host.size);  // `train.memory_limit` is for the GPU.
      problem = offload_problem(recipe, data, parallel, budget);
    }
  } catch (const std::exception&) {
    return;  // Stock modules cannot be estimated. An error in the recipe or the data is reported later, by the setup.
  }
  if (problem) throw MemoryEstimateError("the run would be out of memory within {}: {}", budget.str(), *problem);
}

}  // namespace stoker
