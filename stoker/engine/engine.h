#pragma once

#include <memory>
#include <optional>

#include "stoker/base/registry.h"
#include "stoker/comm/group.h"
#include "stoker/data/partition.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/engine/parallel_options.h"
#include "stoker/engine/passes.h"
#include "stoker/engine/reducer.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/engine/state.h"
#include "stoker/engine/tally.h"
#include "stoker/engine/weight_average.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

/// Where an engine runs.
struct Layout {
  Group group;
  ParallelOptions parallel;
};

/// Carries out optimizer steps. How a batch is cut up, over micro-batches and ranks, changes speed, memory and
/// rounding, but not the update. Constructing one installs the caching allocator, sets LibTorch's threads and
/// device, and gives the model its memory. That, `train`, `probe` and `gradient_norm` are collective.
class Engine {
 public:
  /// `model` and `task` must outlive the engine. An `OptionError` has its key from the top of a recipe.
  Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
         uint64_t seed, const Layout& layout = {});

  /// One update, unless the loss scale skips it. `batch` is this rank's share, by `partition`, of the run's step
  /// number `step`, counted from 0. The result covers that share.
  Tally train(const Batch& batch, int64_t step, double lr);
  /// In smaller parts, if the batch does not fit.
  Tally evaluate(const Batch& batch);
  /// Calls `work` while the model has the weights to evaluate and save: with `ema`, the average. Collective.
  void with_final_weights(const std::function<void()>& work);
  /// All else that training goes on from; see `stoker::gather_state`. Call it within `with_final_weights`.
  NamedTensors gather_state() const;
  /// The reverse, once the model has the weights that were saved with it.
  void restore_state(int64_t updates, const StateReader& read);

  /// Call this after changing the model's parameters yourself.
  void note_new_weights() { passes_.note_new_weights(); }

  /// For `micro_batch_size: auto`: tries parts of `batch`, a rank's whole share, and keeps the largest size that fits
  /// on every rank beside `reserve` bytes. It leaves no trace in the model.
  void probe(const Batch& batch, int64_t reserve);
  void set_micro_batch_size(int64_t size) { micro_batch_size_ = size; }
  /// "micro-batches of 32 samples", and what that means for a batch norm.
  std::string describe_micro_batches() const;

  /// Of the last step's gradient, before clipping; empty if the step was skipped. Waits for the device.
  std::optional<double> gradient_norm();
  /// See `Reducer::take_peak_bytes`.
  int64_t take_bucket_bytes() { return reducer_.take_peak_bytes(); }

  /// How many updates have been applied. It drives the schedule and the optimizer's bias correction.
  int64_t updates() const { return updates_; }
  LossScale& loss_scale() { return loss_scale_; }

  const Group& group() const { return group_; }
  at::Device device() const { return tensor_options_.device(); }
  Partition partition() const { return {group_.rank(), group_.size(), micro_batch_size_}; }
  const MemoryBudget& budget() const { return budget_; }
  const ParameterStore& parameters() const { return parameters_; }
  Optimizer& optimizer() const { return *optimizer_; }

 private:
  // engine.cpp
  Totals count_over_ranks(Tally& own) const;
  Tally accumulate(const Batch& batch, int64_t step, const Totals& whole, Tally tally);
  void update(double lr, Times& times);
  const at::Tensor& measure_gradient();

  // engine_state.cpp
  void swap_with_average();
  TrainingState training_state() const;

  // engine_shortage.cpp
  Tally accumulate_within_budget(const Batch& batch, int64_t step, const Totals& whole, const Tally& blank);

  const Model& model_;
  const Task& task_;
  EngineOptions options_;
  uint64_t seed_;
  Group group_;
  at::TensorOptions tensor_options_;
  MemoryBudget budget_;
  ParameterStore parameters_;
  std::unique_ptr<Optimizer> optimizer_;
  Passes passes_;
  Reducer reducer_;
  RunningStatistics statistics_;
  std::optional<WeightAverage> average_;
  LossScale loss_scale_;
  bool model_joins_ranks_;

  std::optional<int64_t> micro_batch_size_;
  int64_t most_evaluated_at_once_ = std::numeric_limits<int64_t>::max();
  int64_t updates_ = 0;
  at::Tensor gradient_norm_;  // Undefined until someone asks.
  bool has_skipped_ = false;
};

}  // namespace stoker
