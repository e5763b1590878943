#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <limits>

#include "stoker/base/scoped.h"

namespace stoker {

/// Makes LibTorch allocate CPU tensors from a cache of freed blocks, for the rest of the process. A training step asks
/// for the same sizes every time, so after the first step allocation costs no system call and no page fault. `Engine`
/// calls this; merely linking Stoker does not. Calling it again does nothing.
void install_caching_allocator();

/// The memory that tensors use, in bytes. On the CPU it covers what was allocated since the allocator was installed.
struct MemoryUse {
  int64_t live = 0;
  int64_t peak = 0;    ///< The highest value of `live` since `reset_peak_memory`.
  int64_t cached = 0;  ///< The memory that was freed and is kept for reuse.
};

/// Controls how the allocator counts and limits the CPU tensors that a thread creates. Set it with
/// `Scoped<Accounting>`.
struct Accounting {
  /// An allocation that would take the live bytes past this limit throws `OutOfMemory`.
  int64_t limit = std::numeric_limits<int64_t>::max();
  /// Whether allocations count as live bytes. It is false for copies that are waiting to be written to disk, whose
  /// lifetime depends on timing.
  bool counts = true;
};

MemoryUse memory_use(c10::Device device = c10::kCPU);
void reset_peak_memory(c10::Device device = c10::kCPU);

}  // namespace stoker
