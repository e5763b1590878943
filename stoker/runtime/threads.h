#pragma once

#include <ATen/Parallel.h>

#include <algorithm>
#include <cstdint>

namespace stoker {

/// Returns the number of physical cores that this process may use: those in its affinity mask, capped by its
/// container's CPU quota. The hardware threads of one core count once.
int64_t available_cores();

/// Makes `available_cores` return this rank's share from now on, and at least 1. The affinity mask is divided by
/// `ranks_on_our_cores`, and the CPU quota by `ranks_on_host`.
void share_cores(int64_t ranks_on_our_cores, int64_t ranks_on_host);

/// Sets the number of threads of LibTorch and oneDNN to `count`, capped by OMP_THREAD_LIMIT.
void use_threads(int64_t count);

/// Makes this thread's LibTorch calls single-threaded, so that a background thread does not start its own thread pool.
void use_single_thread();

/// Calls `body(i)` for each i in [0, count) on LibTorch's threads. `cost` is roughly the number of elements
/// that one call touches; work too small to share stays on the calling thread.
template <class Body>
void parallel_each(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kMinElementsPerThread = 8192;
  at::parallel_for(0, count, kMinElementsPerThread / std::max<int64_t>(cost, 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace stoker
