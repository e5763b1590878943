#pragma once

#include <memory>
#include <optional>

#include "stoker/comm/mesh.h"
#include "stoker/config/registry.h"
#include "stoker/data/partition.h"
#include "stoker/engine/batch_scores.h"
#include "stoker/engine/engine_options.h"
#include "stoker/models/model.h"
#include "stoker/optim/optimizer.h"
#include "stoker/parallel/parallel_options.h"

namespace stoker {

class MemoryPolicy;
class ModelState;
class PipelineEvaluator;
class PipelineTrainer;
class StageRunner;
class WeightUpdater;

/// The ranks that an engine runs on, and how the work is divided among them.
struct Layout {
  Mesh mesh;  ///< The model must have been built for this mesh's tensor group.
  ParallelOptions parallel;
  std::vector<int64_t>
      block_costs;  ///< Balances the pipeline stages. If it is empty, the blocks' parameters are counted.

  /// Lays `ranks` out as `parallel` says, which by default is data parallelism over all of them. It is a collective.
  static Layout over(const Group& ranks, const ParallelOptions& parallel = {});
};

/// Carries out optimizer steps and evaluations. How a batch is divided, into micro-batches and over ranks, changes the
/// speed, the memory and the rounding, but not the update.
///
/// Constructing an engine installs the caching allocator, sets LibTorch's threads and device, and gives the model its
/// memory. The constructor and every function that is not const are collectives.
class Engine {
 public:
  /// `model` and `task` must outlive the engine. An `OptionError` from here has its full key, such as `train.device`.
  Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
         uint64_t seed, const Layout& layout = {});
  ~Engine();

  /// Makes one update, unless the loss scale skips it. `batch` is this rank's share, by `partition`, of the global
  /// batch of `step`, which counts from 0. Of several ranks that get the same samples, only one returns their scores.
  /// The ranks first add up their samples and their denominators, unless the caller gives those sums as `global`.
  BatchScores train(const Batch& batch, int64_t step, double lr, const std::optional<Totals>& global = std::nullopt);
  /// Scores this rank's share of a batch without gradients. If the batch does not fit and the model is not split, it is
  /// evaluated in parts.
  BatchScores evaluate(const Batch& batch);
  /// Adds the result of `train` or `evaluate` up over all ranks. It is a collective, and waits for the device.
  Totals total(const BatchScores& scores) const;

  /// Calls `work` while the model has the weights to evaluate and save. With `ema`, those are the moving average.
  void with_final_weights(const std::function<void()>& work);
  /// Call this after writing to the model's parameters through raw pointers. The engine notices LibTorch's in-place
  /// operations and `load_weights` by itself.
  void note_new_weights();

  /// Returns the norm of the last step's gradient before clipping, or nothing if the step was skipped. It waits for the
  /// device.
  std::optional<double> gradient_norm();
  /// Returns the number of updates that have been applied, which drives the schedule and the optimizer's bias
  /// correction.
  int64_t updates() const;
  LossScale& loss_scale();
  Optimizer& optimizer() const;
  const ParameterStore& parameters() const;

  const Mesh& mesh() const { return mesh_; }
  const Group& group() const { return mesh_.world; }
  at::Device device() const { return tensor_options_.device(); }
  /// Whether no rank has the whole model, so that none can run it without the others.
  bool splits_model() const;
  /// Returns which samples of a global batch are this rank's.
  Partition partition() const;

  // The rest is for Stoker's own trainer, and may change.

  ModelState& model_state() const { return *state_; }
  MemoryPolicy& memory() const { return *memory_; }
  /// Calls `work` with a runner for the model in evaluation mode. All ranks must run the same blocks with it.
  void generate(const std::function<void(const BlockRunner&)>& work);
  /// Continues after this many updates, once a checkpoint's weights and optimizer state have been loaded.
  void resume(int64_t updates);
  /// Finds the largest micro-batch size that fits on every rank next to `reserve` bytes, by trying parts of `batch`,
  /// which is a rank's whole share. It leaves the model as it was. The model must not be split.
  void probe_micro_batch_size(const Batch& batch, int64_t reserve);
  /// Whether the engine is in a state that can be saved. It is not if `train` has thrown after it began to change the
  /// weights.
  bool is_between_steps() const { return !is_updating_; }

 private:
  /// Adds the samples and the denominators up over the data ranks.
  Totals count_global_batch(const BatchScores& own) const;
  /// Clears the scores on a rank whose samples another rank reports.
  BatchScores as_reported(BatchScores scores) const;

  const Task& task_;
  uint64_t seed_;
  Mesh mesh_;
  at::TensorOptions tensor_options_;
  std::unique_ptr<MemoryPolicy> memory_;
  std::unique_ptr<ModelState> state_;
  std::unique_ptr<StageRunner> runner_;
  std::unique_ptr<WeightUpdater> updater_;
  std::unique_ptr<PipelineTrainer> trainer_;
  std::unique_ptr<PipelineEvaluator> evaluator_;
  bool is_updating_ = false;
};

}  // namespace stoker
