#include "stoker/runtime/threads.h"

#include <fmt/format.h>
#include <omp.h>
#include <sched.h>

#include <atomic>
#include <cmath>
#include <fstream>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "stoker/runtime/cgroup.h"

namespace stoker {
namespace {

int64_t ranks_sharing_cores = 1;
int64_t ranks_sharing_quota = 1;

int64_t physical_cores_in_affinity_mask() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return at::get_num_threads();
  std::set<std::string> cores;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) == 0) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  return std::ssize(cores);
}

int64_t container_quota() {
  static const std::optional<double> kCores = read_cgroup_limits().cores;
  return kCores ? static_cast<int64_t>(std::ceil(*kCores)) : std::numeric_limits<int64_t>::max();
}

}  // namespace

int64_t available_cores() {
  return std::max<int64_t>(
      1, std::min(physical_cores_in_affinity_mask() / ranks_sharing_cores, container_quota() / ranks_sharing_quota));
}

void share_cores(int64_t ranks_on_our_cores, int64_t ranks_on_host) {
  ranks_sharing_cores = ranks_on_our_cores;
  ranks_sharing_quota = ranks_on_host;
}

void use_threads(int64_t count) {
  // With dynamic adjustment, OpenMP may start fewer threads than requested, and oneDNN would wait for the rest for
  // ever.
  omp_set_dynamic(0);
  at::set_num_threads(static_cast<int>(std::min<int64_t>(count, omp_get_thread_limit())));
}

void use_single_thread() {
  at::get_num_threads();  // LibTorch sets a thread's count on first use, which would undo ours.
  omp_set_num_threads(1);
}

void share_work(int64_t threads, int64_t count, int64_t grain, c10::function_ref<void(int64_t, Range)> body) {
  struct alignas(64) Part {  // The alignment prevents false sharing.
    std::atomic<int64_t> next;
    int64_t end = 0;
  };
  const int64_t sharers = std::min(threads, ceil_div(count, grain));
  std::vector<Part> parts(static_cast<size_t>(sharers));
  for (int64_t number = 0; Part& part : parts) {
    const Range items = Range{0, count}.part(number++, sharers);
    part.next = items.begin;
    part.end = items.end;
  }
  at::parallel_for(0, sharers, 1, [&](int64_t thread, int64_t /*end*/) {
    for (int64_t distance = 0; distance < sharers; ++distance) {
      auto& [next, end] = parts[static_cast<size_t>((thread + distance) % sharers)];
      while (next.load(std::memory_order_relaxed) < end) {
        const int64_t first = next.fetch_add(grain, std::memory_order_relaxed);
        if (first < end) body(thread, {first, std::min(first + grain, end)});
      }
    }
  });
}

}  // namespace stoker
