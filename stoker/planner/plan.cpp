#include "stoker/planner/plan.h"

#include <algorithm>

#include "stoker/base/text.h"
#include "stoker/parallel/pipeline_schedule.h"
#include "stoker/planner/estimator.h"
#include "stoker/planner/summary.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// The cost of memory traffic for one weight, as the number of FLOPs that take the same time. A micro-batch reads a
/// weight twice and adds to its gradient, and an optimizer update moves about twice as much data.
constexpr double kFlopsToPassAWeight = 100;
constexpr double kFlopsToUpdateAWeight = 200;
/// An offloaded weight's gradient and value cross a bus of about 16 GB/s, and the CPU updates about 10^9 in a second.
constexpr double kSecondsToOffloadAWeight = 1.5e-9;

/// Returns every way to write `ranks` as a product of the mesh's axes.
std::vector<MeshShape> shapes_of(int64_t ranks) {
  std::vector<MeshShape> shapes(1);
  for (const Axis& axis : kAxes) {
    const int64_t most =
        axis.size == &MeshShape::data ? ParallelOptions::kMostDataRanks : ParallelOptions::kMostModelRanks;
    for (const MeshShape& shape : std::exchange(shapes, {})) {
      const int64_t left = ranks / shape.ranks();
      for (int64_t size = 1; size <= std::min(left, most); ++size) {
        if (left % size == 0) shapes.emplace_back(shape).*axis.size = size;
      }
    }
  }
  std::erase_if(shapes, [&](const MeshShape& shape) { return shape.ranks() != ranks; });
  return shapes;
}

std::vector<ParallelOptions> layouts_of(int64_t ranks, const Recipe& recipe) {
  ParallelOptions layout = recipe.parallel;
  layout.stages.reset();
  layout.bucket_splits.clear();
  std::vector offloads{Offloading::kNone};
  if (recipe.train.engine.device.is_gpu()) offloads.push_back(Offloading::kOptimizer);
  std::vector<ParallelOptions> all;
  for (const MeshShape& shape : shapes_of(ranks)) {
    layout.set_shape(shape);
    for (layout.zero = 0; layout.zero <= (shape.data * shape.sequence > 1 ? 3 : 0); ++layout.zero) {
      for (const auto schedule : {PipelineSchedule::kOneForwardOneBackward, PipelineSchedule::kInterleaved}) {
        if (layout.pipeline == 1 && schedule == PipelineSchedule::kInterleaved) continue;
        layout.schedule = schedule;
        for (const Offloading offload : offloads) all.emplace_back(layout).offload = offload;
      }
    }
  }
  return all;
}

/// Returns the micro-batch sizes to try: the recipe's if it gives one, or else the powers of two below `share`, and
/// `share` itself.
std::vector<int64_t> micro_batch_sizes(const Recipe& recipe, int64_t share) {
  if (const auto given = recipe.train.engine.micro_batch_size.samples) return {std::min(*given, share)};
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size < share; size *= 2) sizes.push_back(size);
  sizes.push_back(share);
  return sizes;
}

void add_times(Plan& plan, const Cluster& cluster, int64_t micro_batches) {
  double passes = 0;
  double update = 0;
  const double seconds_to_update = kFlopsToUpdateAWeight / cluster.flops_per_second +
                                   (plan.parallel.offload == Offloading::kOptimizer ? kSecondsToOffloadAWeight : 0);
  for (const RankEstimate& rank : plan.rank_estimates) {
    passes = std::max(passes, rank.flops + kFlopsToPassAWeight * static_cast<double>(rank.weights_passed));
    update = std::max(update, seconds_to_update * static_cast<double>(rank.weights_updated));
    plan.communication =
        std::max(plan.communication, static_cast<double>(rank.sent.bytes) / cluster.bytes_per_second +
                                         static_cast<double>(rank.sent.rounds) * cluster.latency_seconds);
  }
  plan.compute = passes / cluster.flops_per_second + update;
  plan.bubble = bubble(plan.parallel.pipeline, plan.parallel.stages_on_a_rank(), micro_batches) * passes /
                cluster.flops_per_second;
}

/// Returns the fastest plan for a layout that fits in memory or, if none fits, the plan that needs the least memory.
Plan best_plan(Estimator& estimator, const Recipe& recipe, const Cluster& cluster, const ParallelOptions& layout) {
  const StepEstimate estimate = estimator.estimate(layout);
  const int64_t share = estimator.share(layout);
  std::vector<Plan> tried;
  for (const Recomputation recompute : {Recomputation{0}, Recomputation{1}}) {
    for (const int64_t size : micro_batch_sizes(recipe, share)) {
      Plan& plan =
          tried.emplace_back(layout, size, recompute, estimator.rank_estimates(estimate, layout, size, recompute));
      plan.is_for_gpu = recipe.train.engine.device.is_gpu();
      add_times(plan, cluster, ceil_div(share, size));
      if (plan.memory() > cluster.memory) break;
    }
    if (tried.back().memory() <= cluster.memory) break;  // Everything fits, so recomputation would only cost time.
  }
  return std::ranges::min(
      tried, {}, [&](const Plan& plan) { return std::pair(std::max(plan.memory(), cluster.memory), plan.seconds()); });
}

}  // namespace

int64_t Plan::memory() const { return largest_by_memory(rank_estimates).memory.total(); }

int64_t Plan::sent_bytes() const {
  return std::ranges::max(rank_estimates, {}, [](const RankEstimate& rank) { return rank.sent.bytes; }).sent.bytes;
}

std::vector<std::string> Plan::keys() const {
  const MeshShape shape = parallel.shape();
  std::vector<std::string> all;
  all.reserve(kAxes.size());
  for (const Axis& axis : kAxes) all.push_back(fmt::format("parallel.{}={}", axis.name, shape.*axis.size));
  all.push_back(fmt::format("parallel.zero={}", parallel.zero));
  if (is_for_gpu) all.push_back("parallel.offload=" + Codec<Offloading>::write(parallel.offload, {}).text);
  if (shape.pipeline > 1)
    all.push_back("parallel.schedule=" + Codec<PipelineSchedule>::write(parallel.schedule, {}).text);
  all.push_back(fmt::format("train.micro_batch_size={}", micro_batch_size));
  all.push_back("train.recompute=" + Codec<Recomputation>::write(recompute, {}).text);
  return all;
}

Json Plan::json() const {
  return {{"keys", keys()},
          {"seconds", seconds()},
          {"compute_seconds", compute},
          {"bubble_seconds", bubble},
          {"communication_seconds", communication},
          {"pipeline_ranks", describe(rank_estimates)}};
}

std::vector<Plan> plan_layouts(const Recipe& recipe, const Cluster& cluster) {
  const auto data = build_data(recipe);
  Estimator estimator(recipe, *data);
  // Throws for an error in the recipe itself, which the loop below would mistake for an unsuitable layout.
  estimator.estimate({});
  const int64_t samples = estimator.share({});
  std::vector<Plan> plans;
  for (const ParallelOptions& layout : layouts_of(cluster.ranks, recipe)) {
    try {
      if (layout.data <= samples) plans.push_back(best_plan(estimator, recipe, cluster, layout));
    } catch (const InputError&) {
      continue;  // The model or the optimizer cannot be split that way.
    }
  }
  if (plans.empty()) {
    throw InputError(
        "no layout of {} ranks suits this model and a batch of {} samples; use fewer ranks, or raise train.batch_size",
        cluster.ranks, samples);
  }
  const Plan leanest = std::ranges::min(plans, {}, &Plan::memory);
  if (leanest.memory() > cluster.memory) {
    throw InputError("no layout of {} rank{} fits {} each; the leanest needs {}, with {}. Add ranks or memory",
                     cluster.ranks, cluster.ranks == 1 ? "" : "s", format_bytes(static_cast<double>(cluster.memory)),
                     format_bytes(static_cast<double>(leanest.memory())), fmt::join(leanest.keys(), " "));
  }
  std::erase_if(plans, [&](const Plan& plan) { return plan.memory() > cluster.memory; });
  std::ranges::stable_sort(plans, {}, &Plan::seconds);
  return plans;
}

}  // namespace stoker
