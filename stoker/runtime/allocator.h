#pragma once

#include <c10/core/Device.h>

#include <cstdint>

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

MemoryUse memory_use(c10::Device device = c10::kCPU);
void reset_peak_memory(c10::Device device = c10::kCPU);

}  // namespace stoker
