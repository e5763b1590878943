#pragma once

#include <c10/core/Device.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "stoker/base/stopwatch.h"
#include "stoker/runtime/nvml.h"
#include "stoker/runtime/readings.h"

namespace stoker {

/// Samples the process's memory, and optionally a GPU, ten times a second on a background thread.
class Monitor {
 public:
  explicit Monitor(std::unique_ptr<Gpu> gpu = nullptr);

  /// Returns the readings since the last call. It is cheap enough to call at every step.
  Readings take();

 private:
  void sample();

  std::unique_ptr<Gpu> gpu_;
  double cores_;
  Stopwatch since_taken_;
  double cpu_seconds_ = 0;
  int64_t process_peak_resident_ = 0;

  std::mutex mutex_;
  Readings latest_;
  Readings peaks_;
  double utilization_ = 0;
  std::jthread thread_;  // This is the last member, so that it stops before the others are destroyed.
};

/// Returns the process's current resident memory.
int64_t resident_bytes();
/// Returns the machine's memory, or the container's limit if that is less.
int64_t host_memory_bytes();

}  // namespace stoker
