#include "stoker/planner/estimator.h"

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/dry_run.h"
#include "stoker/runtime/threads.h"

namespace stoker {

Estimator::Estimator(const Recipe& recipe, const DataSource& data, Effort effort)
    : Estimator(recipe, data, recipe.plan(data), effort) {}

Estimator::Estimator(const Recipe& recipe, const DataSource& data, const BatchPlan& plan, Effort effort)
    : recipe_(recipe),
      effort_(effort),
      schema_(data.schema()),
      dataset_(data.for_training()),
      slots_(plan.slots(plan.longest_batch_step())),
      run_samples_(plan, *dataset_, recipe.train.duration_for(plan)) {
  // Resolving the precision refuses one that the device lacks, such as int16 on a GPU.
  recipe.source.blame([&] { return recipe.train.engine.resolved_precision(); });
  install_caching_allocator();
}

Estimator::Trial Estimator::make_trial(int64_t tensor_ranks) const {
  Trial trial{recipe_.build_model({schema_, Group::fake({0, tensor_ranks})})};
  trial.task = recipe_.task.build({schema_});
  trial.profile = std::make_unique<ModelProfile>(*trial.model, *trial.task, recipe_.train.engine);
  return trial;
}

template <class Work>
auto Estimator::try_out(int64_t tensor_ranks, const Work& work) {
  const auto attempt = [&] {
    if (!trials_.contains(tensor_ranks)) trials_.emplace(tensor_ranks, make_trial(tensor_ranks));
    return work(trials_.at(tensor_ranks));
  };
  if (!is_dry_run_) return attempt();
  try {
    const DryRun dry_run;
    return attempt();
  } catch (const c10::Error&) {
    if (effort_ == Effort::kQuick) throw;
    log::info("the model has parts that cannot run on meta tensors, so one step is really run");
    is_dry_run_ = false;
    trials_.clear();
    return attempt();
  }
}

Batch Estimator::samples(Range places) const {
  return dataset_->load({slots_.begin() + places.begin, slots_.begin() + std::min(places.end, std::ssize(slots_))});
}

Estimator::MicroBatch Estimator::measure(const MeshShape& shape, int64_t size, Recomputation recomputation) {
  const int64_t most_samples = effort_ == Effort::kQuick ? 1 : 128;
  return try_out(shape.tensor, [&](const Trial& trial) {
    const int64_t count = std::max<int64_t>(1, std::min(most_samples, std::ssize(slots_)) / size);
    Batch largest;
    double most = -1;
    const auto weigh = [&](const Batch& batch) {
      double elements = 0;
      for (const at::Tensor& input : trial.task->inputs(batch)) elements += static_cast<double>(input.numel());
      if (elements > most) std::tie(largest, most) = std::tie(batch, elements);
      return elements;
    };
    double total = 0;
    for (int64_t i = 0; i < count; ++i) total += weigh(samples({i * size, (i + 1) * size}));
    if (const std::vector<Slot> slots = run_samples_.heaviest_micro_batch(size); !slots.empty())
      weigh(dataset_->load(slots));
    return MicroBatch{trial.profile->blocks(largest, recomputation, Mesh::fake(shape)), largest.bytes(),
                      total / most / static_cast<double>(count)};
  });
}

int64_t Estimator::share(const ParallelOptions& parallel) const {
  return ceil_div(std::ssize(slots_), parallel.shape().data);
}

std::vector<ModelProfile::Layer> Estimator::layers() {
  return try_out(1, [&](const Trial& trial) { return trial.profile->layers(samples({0, 1})); });
}

const std::vector<int64_t>& Estimator::block_costs() {
  constexpr int64_t kSamples = 8;
  if (block_costs_) return *block_costs_;
  std::vector<int64_t>& costs = block_costs_.emplace();
  try {
    const DryRun dry_run;
    for (const ModelProfile::Block& block : make_trial(1).profile->blocks(samples({0, kSamples}), {}))
      costs.push_back(block.flops);
  } catch (const c10::Error&) {
    if (effort_ == Effort::kQuick) throw;
    log::info("the model has parts that cannot run on meta tensors, so stages are balanced by their parameters");
  }
  return costs;
}

StepEstimate Estimator::estimate(const ParallelOptions& parallel) {
  const std::vector<int64_t> costs = parallel.pipeline > 1 ? block_costs() : std::vector<int64_t>();
  return try_out(parallel.tensor, [&](const Trial& trial) {
    return recipe_.source.at("parallel").blame([&] {
      return StepEstimate(*trial.model, recipe_.optimizer, recipe_.train.engine, parallel, costs);
    });
  });
}

std::vector<RankEstimate> Estimator::rank_estimates(const StepEstimate& estimate, const ParallelOptions& parallel,
                                                    int64_t micro_batch_size, Recomputation recomputation) {
  const int64_t size = std::min(micro_batch_size, share(parallel));
  MeshShape shape = parallel.shape();
  shape.data = shape.pipeline = 1;  // These do not change what a block costs.
  const std::tuple key(shape.str(), size, recomputation.every);
  if (!measured_.contains(key)) measured_[key] = measure(shape, size, recomputation);
  const auto& [blocks, bytes, usual_share] = measured_.at(key);
  std::vector<RankEstimate> result =
      estimate.ranks(blocks, ceil_div(share(parallel), size),
                     usual_share * static_cast<double>(share(parallel)) / static_cast<double>(size));
  // Several ranks also hold the next step's batch.
  const int64_t batches = (parallel.shape().ranks() > 1 ? 2 : 1) + recipe_.loader.depth(at::kCPU);
  for (RankEstimate& rank : result) rank.memory.batches = batches * bytes * share(parallel) / size;
  return result;
}

int64_t Estimator::automatic_micro_batch_size(const ParallelOptions& parallel, int64_t limit) {
  const StepEstimate layout = estimate(parallel);
  const int64_t most =
      parallel.pipeline == 1 ? share(parallel) : std::max<int64_t>(1, share(parallel) / (4 * parallel.pipeline));
  return largest_that_fits(most, [&](int64_t size) {
    return largest_by_memory(rank_estimates(layout, parallel, size, recipe_.train.engine.recompute)).memory.total() <=
           limit;
  });
}

const RankEstimate& largest_by_memory(const std::vector<RankEstimate>& rank_estimates) {
  return *std::ranges::max_element(rank_estimates, {}, [](const RankEstimate& rank) { return rank.memory.total(); });
}

}  // namespace stoker
