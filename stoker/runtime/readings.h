#pragma once

#include <cstdint>
#include <string>

#include "stoker/base/json.h"

namespace stoker {

/// A process's use of CPU, memory and GPU over an interval. `+=` combines readings over time and over ranks.
struct Readings {
  int64_t peak_resident_bytes = 0;
  double cpu_seconds = 0;
  double core_seconds = 0;  ///< The interval times the available cores: the maximum of `cpu_seconds`.

  /// The GPU's name. Without a GPU that NVML can read, it is empty and the fields below are unused.
  std::string device_name;
  int64_t device_memory_used_bytes = 0;
  int64_t device_memory_total_bytes = 0;
  double device_busy_seconds = 0;
  double device_seconds = 0;

  Readings& operator+=(const Readings& other);
  /// Returns the readings as fields for `metrics.jsonl`.
  Json fields() const;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(Readings, peak_resident_bytes, cpu_seconds, core_seconds, device_name,
                                              device_memory_used_bytes, device_memory_total_bytes, device_busy_seconds,
                                              device_seconds)
};

}  // namespace stoker
