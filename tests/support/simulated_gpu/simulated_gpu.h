#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <map>
#include <string>

/// A private-use LibTorch back end that stands in for CUDA. Its memory is the CPU's, and its operators run the CPU's
/// kernels at once. Like CUDA, it refuses tensors of mixed devices, and the host crashes if it reads the device's
/// memory. It has CUDA's autocast rules, flash attention and communicators. It does not model the timing of streams.
namespace stoker::test::simulated_gpu {

inline constexpr at::DeviceType kType = at::kPrivateUse1;

/// Gives this process so many GPUs, which `train.device` then calls `cuda`. 0 takes them away again.
void set_count(int64_t gpus);

/// Sets the size of a GPU's memory.
void set_memory_bytes(int64_t bytes);

/// What the process has asked of its GPUs so far.
struct Counts {
  int64_t calls = 0;             ///< The operators that would launch a kernel. A view is none.
  int64_t synchronizations = 0;  ///< The times that the host would have waited for the device.
  int64_t pageable_uploads = 0;  ///< The copies from memory that is not pinned, which block the host too.
  int64_t pinned_uploads = 0;
  std::map<std::string, int64_t> calls_by_name;
};

/// Returns the counts of all threads since the last call.
Counts take_counts();

/// Calls `work`, and returns the counts of that time.
inline Counts count(const std::function<void()>& work) {
  take_counts();
  work();
  return take_counts();
}

}  // namespace stoker::test::simulated_gpu
