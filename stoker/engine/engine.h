#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/registry.h"
#include "stoker/engine/tally.h"
#include "stoker/kernels/backend.h"
#include "stoker/models/model.h"
#include "stoker/optim/optimizer.h"
#include "stoker/tasks/task.h"

namespace stoker {

enum class Precision : uint8_t { kFp32, kFp64 };

inline std::vector<std::string> names_of(Precision /*unused*/) { return {"fp32", "fp64"}; }

struct EngineOptions {
  std::optional<int64_t> micro_batch_size;
  std::optional<double> clip_norm;
  Precision precision = Precision::kFp32;
  kernels::Backend kernels = kernels::Backend::kTuned;
  std::optional<int64_t> threads;

  void describe(Fields& fields);
};

/// Carries out optimizer steps. How a batch is cut up changes speed, memory and rounding, but not the update.
/// Constructing one installs the caching allocator, sets LibTorch's threads, and gives the model its memory.
class Engine {
 public:
  /// `model` and `task` must outlive the engine.
  Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
         uint64_t seed);

  /// One update from `batch`, which is the run's step number `step`, counted from 0.
  Tally train(const Batch& batch, int64_t step, double lr);
  Tally evaluate(const Batch& batch);

  /// Of the last step's gradient, before clipping. Waits for the device.
  double gradient_norm();

  /// How many updates have been applied. It drives the schedule and the optimizer's bias correction.
  int64_t updates() const { return updates_; }
  void set_updates(int64_t updates) { updates_ = updates; }

  const Model& model() const { return model_; }
  const ParameterStore& parameters() const { return parameters_; }
  const Optimizer& optimizer() const { return *optimizer_; }

 private:
  Scores forward(const Batch& batch) const;
  void backward(const Scores& scores, const std::vector<double>& denominators) const;
  const at::Tensor& measure_gradient();

  const Model& model_;
  const Task& task_;
  EngineOptions options_;
  uint64_t seed_;
  at::TensorOptions tensor_options_;
  ParameterStore parameters_;
  std::unique_ptr<Optimizer> optimizer_;
  int64_t updates_ = 0;
  at::Tensor gradient_norm_;  // Undefined until someone asks.
};

}  // namespace stoker
