#pragma once

#include <ATen/Parallel.h>

#include <algorithm>
#include <cstdint>

namespace stoker {

/// The cores that this process may use: its affinity mask, capped by its container's CPU quota, with the
/// hardware threads of one core counted once.
int64_t available_cores();

/// From now on, `available_cores` is this rank's share, and at least 1.
void share_cores(int64_t ranks_on_our_cores, int64_t ranks_on_host);

/// Has LibTorch and oneDNN work on that many threads, or as many as OMP_THREAD_LIMIT allows.
void use_threads(int64_t count);

/// Keeps this thread's LibTorch calls from starting a thread pool of their own. For background threads.
void work_alone();

/// Calls `body(i)` for each i in [0, count) on LibTorch's threads. `cost` is roughly the number of elements
/// that one call touches; work too small to share stays on the calling thread.
template <class Body>
void parallel_each(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kWorthAThread = 8192;
  at::parallel_for(0, count, kWorthAThread / std::max<int64_t>(cost, 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace stoker
