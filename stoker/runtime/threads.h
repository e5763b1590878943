#pragma once

#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <cstdint>

#include "stoker/base/range.h"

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

/// Calls `body(thread, items)` for runs of up to `grain` items that cover [0, count), on up to `threads` of LibTorch's
/// threads. Each thread starts on a contiguous part of its own, which is often in its cache from the last operation. It
/// then takes runs from the other parts (work stealing), because both items and cores differ in speed. The result must
/// therefore not depend on which thread takes which run.
void share_work(int64_t threads, int64_t count, int64_t grain, c10::function_ref<void(int64_t, Range)> body);

/// Calls `body(i)` for each i in [0, count) on LibTorch's threads. `cost` is roughly the number of elements
/// that one call touches; work too small to share stays on the calling thread.
template <class Body>
void parallel_each(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kMinElementsPerThread = 8192;
  const int64_t grain = std::max<int64_t>(1, kMinElementsPerThread / std::max<int64_t>(cost, 1));
  share_work(at::get_num_threads(), count, grain, [&](int64_t /*thread*/, Range items) {
    for (int64_t i = items.begin; i < items.end; ++i) body(i);
  });
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace stoker
