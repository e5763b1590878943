#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stoker/engine/engine_options.h"

namespace stoker {

/// The memory that one rank's tensors may take. On a CPU, the allocator enforces it inside `catch_out_of_memory`. A
/// GPU's allocator knows only the size of the device, so there a limit only guides `micro_batch_size: auto`.
class MemoryBudget {
 public:
  /// Without `train.memory_limit`, the budget is seven eighths of the rank's share of the host's memory, or of its
  /// GPU's free memory. The rest is for the holes between tensors, and for the buffers that NCCL allocates later.
  MemoryBudget(const EngineOptions& options, at::Device device, int64_t ranks_on_host);

  /// Calls `work`. If memory runs out, it returns the allocator's message.
  std::optional<std::string> catch_out_of_memory(const std::function<void()>& work) const;
  /// Does what `catch_out_of_memory` does, and also returns a message if the device's peak went over the limit.
  std::optional<std::string> check_peak_memory(const std::function<void()>& work) const;

  int64_t bytes() const { return bytes_; }
  /// Returns a phrase for messages, such as "the limit of 2.0 GB".
  std::string str() const;
  /// Returns a sentence with the settings that would help when micro-batches of this size do not fit.
  std::string remedies(int64_t micro_batch_size) const;

 private:
  EngineOptions options_;
  at::Device device_;
  int64_t bytes_;
};

/// Returns the largest size from 1 to `most` that fits, or 0. It tries `most` first, since that usually fits.
int64_t largest_that_fits(int64_t most, const std::function<bool(int64_t)>& fits);

/// Memory ran out on one of several ranks, and a restart with smaller micro-batches may succeed.
class RetryableOutOfMemory : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

}  // namespace stoker
