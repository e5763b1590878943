#pragma once

#include <memory>
#include <optional>

#include "stoker/base/registry.h"
#include "stoker/comm/mesh.h"
#include "stoker/data/partition.h"
#include "stoker/engine/engine_options.h"
#include "stoker/engine/parallel_options.h"
#include "stoker/engine/tally.h"
#include "stoker/optim/optimizer.h"

namespace stoker {

class Executor;
class MemoryBudget;
class Post;
class RunningStatistics;
class Scattered;
class Stages;
class WeightAverage;

/// Where an engine runs.
struct Layout {
  Mesh mesh;  ///< The model must have been built for its tensor group.
  ParallelOptions parallel;
  std::vector<int64_t> block_costs;  ///< For balancing pipeline stages. If it is empty, the blocks' parameters count.

  /// By default, data parallelism over all of them. Collective.
  static Layout over(const Group& ranks, const ParallelOptions& parallel = {});
};

/// Carries out optimizer steps. How a batch is cut up, over micro-batches and ranks, changes speed, memory and
/// rounding, but not the update. Constructing one installs the caching allocator, sets LibTorch's threads and
/// device, and gives the model its memory. That is collective, as is every function that is not const.
class Engine {
 public:
  /// `model` and `task` must outlive the engine. An `OptionError` has its key from the top of a recipe.
  Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
         uint64_t seed, const Layout& layout = {});
  ~Engine();

  /// One update, unless the loss scale skips it. `batch` is this rank's share, by `partition`, of the run's step
  /// number `step`, counted from 0. Of the ranks that take the same samples, one's result covers them, and the others'
  /// has only times.
  Tally train(const Batch& batch, int64_t step, double lr);
  /// In smaller parts, if the batch does not fit and the model is not split.
  Tally evaluate(const Batch& batch);
  /// Either's result, added up over all ranks. Collective, and waits for the device.
  Totals total(const Tally& tally) const;
  /// Calls `work` while the model has the weights to evaluate and save: with `ema`, the average.
  void with_final_weights(const std::function<void()>& work);

  /// Call this after changing the model's parameters through their memory. The engine notices LibTorch's own in-place
  /// operations and `load_weights` by itself.
  void note_new_weights();

  /// Of the last step's gradient, before clipping; empty if the step was skipped. Waits for the device.
  std::optional<double> gradient_norm();
  /// How many updates have been applied. It drives the schedule and the optimizer's bias correction.
  int64_t updates() const { return updates_; }
  LossScale& loss_scale() { return loss_scale_; }

  const Mesh& mesh() const { return mesh_; }
  const Group& group() const { return mesh_.world; }
  /// Whether no rank has all of the model, so that none can run it without the others.
  bool splits_model() const { return mesh_.data.size() < group().size() || parameters_.shards_values(); }
  at::Device device() const { return tensor_options_.device(); }
  Partition partition() const { return {mesh_.data.rank(), mesh_.data.size(), micro_batch_size_}; }
  const ParameterStore& parameters() const { return parameters_; }
  Optimizer& optimizer() const { return *optimizer_; }

  // The rest is for Stoker's own trainer, and may change.

  /// The model's parameters and buffers.
  Scattered weights();
  /// All else that training goes on from, under names like "fc.weight.exp_avg". Save it within `with_final_weights`.
  Scattered state();
  /// See `Scattered::fill`.
  void load_weights(const TensorFeed& feed);
  /// Goes on after so many updates, once the weights and the state that were saved together have been filled in.
  void resume(int64_t updates);

  /// For `micro_batch_size: auto`: tries parts of `batch`, a rank's whole share, and keeps the largest size that fits
  /// on every rank beside `reserve` bytes. It leaves no trace in the model, which must not be split.
  void probe(const Batch& batch, int64_t reserve);
  void set_micro_batch_size(int64_t size) { micro_batch_size_ = size; }
  /// "micro-batches of 32 samples", and what that means for a batch norm.
  std::string describe_micro_batches() const;

  /// False if `train` has thrown after changing the weights. If it threw before that, on one process, the engine is as
  /// it was before the step, and can be saved.
  bool is_between_steps() const { return !is_updating_; }
  /// See `Reducer::take_peak_bytes`.
  int64_t take_bucket_bytes();
  const Stages& stages() const { return *stages_; }
  const MemoryBudget& budget() const { return *budget_; }

 private:
  // engine.cpp
  Totals count_over_ranks(Tally& own) const;
  Tally accumulate(const Batch& batch, int64_t step, const Totals& whole, Tally tally);
  void update(double lr, Times& times);
  const at::Tensor& measure_gradient();
  void share_updated_values();
  Tally as_reported(Tally tally) const;

  // engine_state.cpp
  void swap_with_average();
  /// Catches up with changes that were made to the weights from outside.
  void refresh_weights();
  int64_t count_changes_to_parameters() const;

  // engine_shortage.cpp
  Tally accumulate_within_budget(const Batch& batch, int64_t step, const Totals& whole, const Tally& blank);

  const Model& model_;
  const Task& task_;
  EngineOptions options_;
  uint64_t seed_;
  Mesh mesh_;
  std::unique_ptr<Stages> stages_;
  at::TensorOptions tensor_options_;
  std::unique_ptr<MemoryBudget> budget_;
  NamedTensors buffers_;  // Those of this rank's blocks.
  ParameterStore parameters_;
  std::unique_ptr<Optimizer> optimizer_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Post> post_;
  std::unique_ptr<RunningStatistics> statistics_;
  std::unique_ptr<WeightAverage> average_;
  LossScale loss_scale_;

  std::optional<int64_t> micro_batch_size_;
  int64_t most_evaluated_at_once_ = std::numeric_limits<int64_t>::max();
  int64_t updates_ = 0;
  at::Tensor gradient_norm_;  // Undefined until someone asks.
  bool has_skipped_ = false;
  bool is_updating_ = false;
  bool are_weights_unshared_ = false;
  int64_t parameters_version_ = count_changes_to_parameters();
};

}  // namespace stoker
