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

/// Samples the process's memory, and a GPU, ten times a second on a thread of its own.
class Monitor {
 public:
  explicit Monitor(std::unique_ptr<Gpu> gpu = nullptr);

  /// The readings since the last call. Cheap enough for every step.
  Readings take();

 private:
  void sample();

  std::unique_ptr<Gpu> gpu_;
  double cores_;
  Stopwatch since_taken_;
  double cpu_seconds_ = 0;
  int64_t most_ever_resident_ = 0;

  std::mutex mutex_;
  Readings latest_;
  Readings peaks_;
  double utilization_ = 0;
  std::jthread thread_;  // Last, so that it stops before the rest goes.
};

/// The process's resident memory now.
int64_t resident_bytes();
/// The machine's memory, or the container's if that is less.
int64_t host_memory_bytes();

}  // namespace stoker
