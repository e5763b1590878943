#include "stoker/runtime/readings.h"

#include <algorithm>

namespace stoker {

Readings& Readings::operator+=(const Readings& other) {
  peak_resident_bytes = std::max(peak_resident_bytes, other.peak_resident_bytes);
  cpu_seconds += other.cpu_seconds;
  core_seconds += other.core_seconds;
  if (device_name.empty()) device_name = other.device_name;
  device_memory_used_bytes = std::max(device_memory_used_bytes, other.device_memory_used_bytes);
  device_memory_total_bytes = std::max(device_memory_total_bytes, other.device_memory_total_bytes);
  device_busy_seconds += other.device_busy_seconds;
  device_seconds += other.device_seconds;
  return *this;
}

Json Readings::fields() const {
  Json fields = {{"peak_resident_bytes", peak_resident_bytes},
                 {"cpu_utilization", std::min(1.0, cpu_seconds / core_seconds)}};
  if (device_name.empty()) return fields;
  fields.update({{"device_name", device_name},
                 {"device_memory_used_bytes", device_memory_used_bytes},
                 {"device_memory_total_bytes", device_memory_total_bytes},
                 {"device_utilization", device_busy_seconds / device_seconds}});
  return fields;
}

}  // namespace stoker
