#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <limits>

#include "stoker/base/scoped.h"

namespace stoker {

/// Makes LibTorch take CPU tensors from a cache of freed blocks, for the rest of the process. A training step
/// asks for the same sizes every time, so after the first one it costs no system call and no page fault.
/// The Engine calls this; linking Stoker does not. Calling it again does nothing.
void install_caching_allocator();

/// Tensor memory, in bytes. On the CPU it covers what was allocated since the allocator was installed.
struct MemoryUse {
  int64_t live = 0;
  int64_t peak = 0;    ///< The most that was live since `reset_peak_memory`.
  int64_t cached = 0;  ///< Freed, and kept for reuse.
};

/// What the allocator does with the CPU tensors that a thread makes. Set it with `Scoped<Accounting>`.
struct Accounting {
  /// A tensor that would take the live ones past this is refused with `OutOfMemory`.
  int64_t limit = std::numeric_limits<int64_t>::max();
  /// False for copies on their way to disk, whose lifetime depends on timing.
  bool counts = true;
};

MemoryUse memory_use(c10::Device device = c10::kCPU);
void reset_peak_memory(c10::Device device = c10::kCPU);

}  // namespace stoker
