#include "stoker/runtime/monitor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "stoker/runtime/cgroup.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

double seconds_of(timeval time) { return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec); }

}  // namespace

Monitor::Monitor(std::unique_ptr<Gpu> gpu) : gpu_(std::move(gpu)), cores_(static_cast<double>(available_cores())) {
  sample();
  take();
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex sleeping;
    std::unique_lock lock(sleeping);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, std::chrono::milliseconds(100), [&] { return stop.stop_requested(); })) sample();
  });
}

void Monitor::sample() {
  Readings now{.peak_resident_bytes = resident_bytes()};
  const std::optional<Gpu::State> state = gpu_ ? gpu_->read() : std::nullopt;
  if (state) {
    now.device_name = gpu_->name();
    now.device_memory_used_bytes = state->used_bytes;
    now.device_memory_total_bytes = state->total_bytes;
  }
  const std::scoped_lock lock(mutex_);
  peaks_ += latest_ = now;
  utilization_ = state ? state->utilization : 0;
}

Readings Monitor::take() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  const double seconds = since_taken_.seconds();
  since_taken_.restart();

  const std::scoped_lock lock(mutex_);
  // If the kernel's peak for the whole process has risen, use it: it is exact, and may fall between two samples.
  if (const int64_t most = usage.ru_maxrss * 1024; most > std::exchange(process_peak_resident_, most))
    peaks_.peak_resident_bytes = most;
  Readings readings = std::exchange(peaks_, latest_);
  const double cpu_seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
  readings.cpu_seconds = cpu_seconds - std::exchange(cpu_seconds_, cpu_seconds);
  readings.core_seconds = seconds * cores_;
  readings.device_seconds = seconds;
  readings.device_busy_seconds = seconds * utilization_;
  return readings;
}

int64_t resident_bytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

int64_t host_memory_bytes() {
  const int64_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(installed, read_cgroup_limits().memory_bytes.value_or(installed));
}

}  // namespace stoker
