#include "stoker/engine/memory_budget.h"

#include <fmt/ranges.h>

#include "stoker/base/text.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/monitor.h"

namespace stoker {

MemoryBudget::MemoryBudget(const EngineOptions& options, at::Device device, int64_t ranks_on_host)
    : options_(options), device_(device) {
  if (options.memory_limit) {
    bytes_ = options.memory_limit->bytes;
    return;
  }
  const int64_t available =
      device.is_cpu() ? host_memory_bytes() / ranks_on_host - resident_bytes() : gpu_memory_bytes(device);
  bytes_ = std::max<int64_t>(1, available) / 8 * 7;
}

std::optional<std::string> MemoryBudget::catch_out_of_memory(const std::function<void()>& work) const {
  try {
    const Scoped accounting(device_.is_cpu() ? Accounting{bytes_} : Accounting());
    work();
    return std::nullopt;
  } catch (const OutOfMemory& error) {
    return error.what();
  } catch (const c10::OutOfMemoryError& error) {
    return split(error.what_without_backtrace(), '\n').front();
  }
}

std::optional<std::string> MemoryBudget::check_peak_memory(const std::function<void()>& work) const {
  reset_peak_memory(device_);
  if (auto problem = catch_out_of_memory(work)) return problem;
  const int64_t peak = memory_use(device_).peak;
  if (peak <= bytes_) return std::nullopt;
  return "tensors took " + format_bytes(static_cast<double>(peak));
}

std::string MemoryBudget::str() const {
  const std::string size = format_bytes(static_cast<double>(bytes_));
  return options_.memory_limit
             ? "the limit of " + size
             : fmt::format("the {} that {} leaves", size, device_.is_cpu() ? "this machine" : "the GPU");
}

std::string MemoryBudget::remedies(int64_t micro_batch_size) const {
  std::vector<std::string> keys;
  if (micro_batch_size > 1) keys.emplace_back("train.micro_batch_size=auto");
  if (options_.recompute.every != 1) keys.emplace_back("train.recompute=all");
  if (!options_.half_type()) keys.emplace_back("train.precision=bf16");
  keys.emplace_back("more ranks as `stoker plan` lays them out");
  keys.emplace_back("smaller inputs");
  return fmt::format("Try {}, or {}", fmt::join(keys, ", "),
                     options_.memory_limit ? "a higher train.memory_limit" : "a smaller model");
}

int64_t largest_that_fits(int64_t most, const std::function<bool(int64_t)>& fits) {
  if (fits(most)) return most;
  int64_t fitting = 0;
  while (most - fitting > 1) {
    const int64_t middle = (fitting + most) / 2;
    (fits(middle) ? fitting : most) = middle;
  }
  return fitting;
}

}  // namespace stoker
