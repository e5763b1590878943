#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stoker/engine/engine_options.h"

namespace stoker {

/// The memory that one rank's tensors may take. On a CPU the allocator holds `shortage_in` to it. A GPU's
/// allocator knows only the device's own size, so there a limit just guides `micro_batch_size: auto`.
class MemoryBudget {
 public:
  MemoryBudget(const EngineOptions& options, at::Device device, int64_t ranks_on_host);

  /// A rank's share of the host's memory, less what the process needs besides tensors.
  static int64_t usual_cpu_bytes(int64_t ranks_on_host);

  /// Calls `work`, and returns what went wrong if memory ran out.
  std::optional<std::string> shortage_in(const std::function<void()>& work) const;
  /// The same, if the device's tensors went over the limit too.
  std::optional<std::string> excess_in(const std::function<void()>& work) const;

  /// Empty for a GPU without a limit.
  std::optional<int64_t> bytes() const { return bytes_; }
  /// "the limit of 2.0 GB", or "the GPU".
  std::string str() const;
  /// The keys that would help after a shortage with micro-batches of this size.
  std::string remedies(int64_t micro_batch_size) const;

 private:
  EngineOptions options_;
  at::Device device_;
  std::optional<int64_t> bytes_;
};

/// The largest size from 1 to `most` that fits, or 0. One trial settles the common case, in which all do.
int64_t largest_that_fits(int64_t most, const std::function<bool(int64_t)>& fits);

/// A shortage on one of several ranks, which a restart with smaller micro-batches may overcome.
class PassingShortage : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

}  // namespace stoker
