#pragma once

#include <c10/core/Device.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "stoker/base/json.h"
#include "stoker/base/stopwatch.h"
#include "stoker/runtime/nvml.h"

namespace stoker {

/// What a process took of its machine over some time. Readings add up over time and over ranks.
struct Readings {
  int64_t peak_resident_bytes = 0;
  double cpu_seconds = 0;
  double core_seconds = 0;  ///< The most that `cpu_seconds` could have been.

  std::string device_name;  ///< Empty without a GPU that NVML can read; then so is the rest.
  int64_t device_memory_used_bytes = 0;
  int64_t device_memory_total_bytes = 0;
  double device_busy_seconds = 0;
  double device_seconds = 0;

  Readings& operator+=(const Readings& other);
  /// The fields of `metrics.jsonl`.
  Json fields() const;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Readings, peak_resident_bytes, cpu_seconds, core_seconds, device_name,
                                              device_memory_used_bytes, device_memory_total_bytes, device_busy_seconds,
                                              device_seconds)
};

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
