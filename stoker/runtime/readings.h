#pragma once

#include <cstdint>
#include <string>

#include "stoker/base/json.h"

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

}  // namespace stoker
