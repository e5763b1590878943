#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "stoker/engine/memory_budget.h"
#include "stoker/models/model.h"

namespace stoker {

/// Decides how many samples go through the model at once, and what happens when memory runs out. It runs the engine's
/// passes within the `MemoryBudget`, and where it can, repeats them in smaller parts.
class MemoryPolicy {
 public:
  /// `model` must outlive the policy. `world` is all ranks of the job.
  MemoryPolicy(const Model& model, const EngineOptions& options, at::Device device, Group world);

  const MemoryBudget& budget() const { return budget_; }

  /// Returns the samples in one forward pass on one rank. If it is empty, a rank runs its whole share at once.
  std::optional<int64_t> micro_batch_size() const { return micro_batch_size_; }
  void set_micro_batch_size(int64_t size) { micro_batch_size_ = size; }
  /// Returns a phrase for the log, such as "micro-batches of 32 samples", with a note if the model has a batch norm.
  std::string describe_micro_batches() const;

  /// Sets the micro-batch size to the largest, up to `most`, for which `trial` fits on every rank. It is a collective.
  void choose_micro_batch_size(int64_t most, const std::function<void(int64_t size)>& trial);

  /// Calls `passes`, which runs a step's forward and backward passes over this rank's `samples`. If memory runs out
  /// under `micro_batch_size: auto`, one process halves the size and calls it again, and a rank of a larger job throws
  /// `RetryableOutOfMemory`. On one process, any exception leaves the model's buffers as they were.
  void run_step(int64_t step, int64_t samples, const std::function<void()>& passes);

  /// Calls `evaluate` with consecutive parts of a batch of `samples`. With `can_retry`, a part that does not fit is
  /// halved.
  void run_evaluation(int64_t samples, bool can_retry, const std::function<void(Range part)>& evaluate);

 private:
  const Model& model_;
  MemoryBudget budget_;
  Group world_;
  bool is_auto_;
  std::optional<int64_t> micro_batch_size_;
  int64_t most_evaluated_at_once_ = std::numeric_limits<int64_t>::max();
};

}  // namespace stoker
