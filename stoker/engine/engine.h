#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/data/partition.h"
#include "stoker/engine/reducer.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/engine/tally.h"
#include "stoker/kernels/backend.h"
#include "stoker/models/model.h"
#include "stoker/optim/optimizer.h"
#include "stoker/runtime/device.h"
#include "stoker/tasks/task.h"

namespace stoker {

enum class Precision : uint8_t { kFp32, kFp64 };

inline std::vector<std::string> names_of(Precision /*unused*/) { return {"fp32", "fp64"}; }

struct EngineOptions {
  std::optional<int64_t> micro_batch_size;
  std::optional<double> clip_norm;
  Precision precision = Precision::kFp32;
  kernels::Backend kernels = kernels::Backend::kTuned;
  DeviceChoice device;
  std::optional<int64_t> threads;

  void describe(Fields& fields);
};

/// Where an engine runs.
struct Layout {
  Group group;
  ParallelOptions parallel;
};

/// Carries out optimizer steps. How a batch is cut up, over micro-batches and ranks, changes speed, memory and
/// rounding, but not the update. Constructing one installs the caching allocator, sets LibTorch's threads and
/// device, and gives the model its memory. That, `train` and `gradient_norm` are collective.
class Engine {
 public:
  /// `model` and `task` must outlive the engine. An `OptionError` has its key from the top of a recipe.
  Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
         uint64_t seed, const Layout& layout = {});

  /// One update. `batch` is this rank's share, by `partition`, of the run's step number `step`, counted from 0.
  /// The result covers that share.
  Tally train(const Batch& batch, int64_t step, double lr);
  Tally evaluate(const Batch& batch);

  /// Of the last step's gradient, before clipping. Waits for the device.
  double gradient_norm();
  /// See `Reducer::take_peak_bytes`.
  int64_t take_bucket_bytes() { return reducer_.take_peak_bytes(); }

  /// How many updates have been applied. It drives the schedule and the optimizer's bias correction.
  int64_t updates() const { return updates_; }
  void set_updates(int64_t updates) { updates_ = updates; }

  const Group& group() const { return group_; }
  at::Device device() const { return tensor_options_.device(); }
  Partition partition() const { return {group_.rank(), group_.size(), options_.micro_batch_size}; }
  const ParameterStore& parameters() const { return parameters_; }
  const Optimizer& optimizer() const { return *optimizer_; }

 private:
  Totals count_over_ranks(const Tally& own) const;
  Scores forward(const Batch& batch) const { return task_.score(model_.forward(task_.inputs(batch)), batch); }
  void update(double lr);
  const at::Tensor& measure_gradient();

  const Model& model_;
  const Task& task_;
  EngineOptions options_;
  uint64_t seed_;
  Group group_;
  at::TensorOptions tensor_options_;
  ParameterStore parameters_;
  std::unique_ptr<Optimizer> optimizer_;
  Reducer reducer_;
  RunningStatistics statistics_;
  bool model_joins_ranks_;
  int64_t updates_ = 0;
  at::Tensor gradient_norm_;  // Undefined until someone asks.
};

}  // namespace stoker
