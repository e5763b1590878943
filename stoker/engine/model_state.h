#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stoker/engine/engine.h"
#include "stoker/engine/half_copies.h"
#include "stoker/engine/offload.h"
#include "stoker/engine/packed_weights.h"
#include "stoker/engine/weight_average.h"
#include "stoker/parallel/running_statistics.h"
#include "stoker/parallel/stages.h"

namespace stoker {

/// This rank's part of a model's parameters and buffers, with everything that must change when they do: the other data
/// ranks' copies, the half-precision copies and the moving average. The constructor and the functions that are not
/// const are collectives.
class ModelState {
 public:
  /// Cuts the model into stages, and gives those of this rank their memory and their initial values.
  ModelState(const Model& model, const EngineOptions& options, const Layout& layout, uint64_t seed,
             const at::TensorOptions& tensor_options);

  const Model& model() const { return model_; }
  const Mesh& mesh() const { return parameters_.mesh(); }
  const Stages& stages() const { return stages_; }
  const ParameterStore& parameters() const { return parameters_; }
  /// Returns the buffers of this rank's blocks.
  const NamedTensors& buffers() const { return buffers_; }
  const RunningStatistics& statistics() const { return statistics_; }
  DataParallel& data_parallel() const { return *data_parallel_; }
  /// Returns what copies gradients and weights between the GPU and the host, or null if the store does not offload.
  Offload* offload() const { return offload_.get(); }
  /// Returns the moving average of the weights, which is empty without `train.ema`.
  const std::optional<WeightAverage>& average() const { return average_; }

  /// Sets the model's mode, brings the half-precision copies up to date, and packs the frozen matrices.
  void prepare_for_forward(bool training);
  /// Is called before the tensors of a LoRA model's base are read or written; see `PackedWeights`.
  void unpack_base() const { packed_.unpack(); }
  /// Is called after this rank has changed the trainable weights that it owns.
  void sync_weights();
  /// Is called after any of the weights have been changed from outside, in the same way on all ranks.
  void note_new_weights();

  /// Adds the weights after update `number`, counted from 1, to the moving average.
  void update_average(int64_t number);
  /// Calls `work` while the moving average, if there is one, is in the model.
  void with_average(const std::function<void()>& work);
  /// Is called after a checkpoint has been loaded. A checkpoint has the average in the model, so this swaps it out
  /// again.
  void resume(int64_t updates);

 private:
  /// Notices changes that were made to the parameters by LibTorch's in-place operations.
  void detect_outside_changes();
  void swap_with_average();

  const Model& model_;
  Stages stages_;
  NamedTensors buffers_;
  ParameterStore parameters_;
  std::unique_ptr<Offload> offload_;
  std::unique_ptr<DataParallel> data_parallel_;
  HalfCopies half_copies_;
  PackedWeights packed_;
  RunningStatistics statistics_;
  std::optional<WeightAverage> average_;
  bool has_average_ = false;  // The average is meaningless before the first update.
  bool needs_sync_ = false;
  int64_t trainable_version_;
  int64_t frozen_version_;
};

}  // namespace stoker
