#pragma once

#include <cstdint>

namespace stoker {

/// Makes LibTorch take CPU tensors from a cache of freed blocks, for the rest of the process. A training step
/// asks for the same sizes every time, so after the first one it costs no system call and no page fault.
/// The Engine calls this; linking Stoker does not. Calling it again does nothing.
void install_caching_allocator();

/// CPU tensor memory that was allocated since the allocator was installed, in bytes as requested.
struct MemoryUse {
  int64_t live = 0;
  int64_t peak = 0;    ///< The most that was live since `reset_peak_memory`.
  int64_t cached = 0;  ///< Freed, and kept for reuse.
};

MemoryUse memory_use();
void reset_peak_memory();

}  // namespace stoker
