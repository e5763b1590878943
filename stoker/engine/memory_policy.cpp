#include "stoker/engine/memory_policy.h"

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/nn/subgraph.h"
#include "stoker/runtime/allocator.h"

namespace stoker {
namespace {

nn::Backup back_up_buffers(const Model& model) {
  const Scoped accounting(Accounting{.counts = false});
  Tensors buffers;
  for (const auto& [name, buffer] : model.buffers()) buffers.push_back(buffer);
  return nn::Backup(buffers);
}

}  // namespace

MemoryPolicy::MemoryPolicy(const Model& model, const EngineOptions& options, at::Device device, Group world)
    : model_(model),
      budget_(options, device, world.host().place.size),
      world_(std::move(world)),
      is_auto_(options.micro_batch_size.is_auto),
      micro_batch_size_(options.micro_batch_size.samples) {}

std::string MemoryPolicy::describe_micro_batches() const {
  const int64_t size = micro_batch_size_.value_or(0);
  const bool has_batch_norm = std::ranges::any_of(
      model_.all_blocks().numbers(), [&](int64_t block) { return !model_.running_statistics(block).empty(); });
  return fmt::format("micro-batches of {} sample{}{}", size, size == 1 ? "" : "s",
                     has_batch_norm ? "; batch norm sees one at a time, so its statistics change with their size" : "");
}

void MemoryPolicy::choose_micro_batch_size(int64_t most, const std::function<void(int64_t)>& trial) {
  const nn::Backup buffers = back_up_buffers(model_);
  std::string problem;
  const int64_t own = largest_that_fits(most, [&](int64_t size) {
    const std::optional<std::string> excess = budget_.check_peak_memory([&] { trial(size); });
    problem = excess.value_or(problem);
    return !excess;
  });
  buffers.restore();
  if (own == 0) {
    throw OptionError("micro_batch_size", "is auto, but memory runs out on even one sample within {}: {}. {}",
                      budget_.str(), problem, budget_.remedies(1));
  }
  micro_batch_size_ = std::ranges::min(world_.gather(own)).get<int64_t>();
}

void MemoryPolicy::run_step(int64_t step, int64_t samples, const std::function<void()>& passes) {
  // One process can repeat a failed step, or save the steps before it, once the buffers are as they were.
  const bool is_alone = world_.size() == 1;
  const nn::Backup buffers = is_alone ? back_up_buffers(model_) : nn::Backup({});
  const auto attempt = [&] {
    try {
      passes();
    } catch (...) {
      buffers.restore();
      throw;
    }
  };
  while (const std::optional<std::string> problem = budget_.catch_out_of_memory(attempt)) {
    const int64_t size = std::min(samples, micro_batch_size_.value_or(samples));
    const std::string what = fmt::format("out of memory at step {} within {}: {}", step + 1, budget_.str(), *problem);
    if (!is_auto_ || size <= 1) throw OutOfMemory("{}. {}", what, budget_.remedies(size));
    if (!is_alone) throw RetryableOutOfMemory("{}. The run will continue with smaller micro-batches", what);
    micro_batch_size_ = size / 2;
    log::warn("{}. Repeating it in {}", what, describe_micro_batches());
  }
}

void MemoryPolicy::run_evaluation(int64_t samples, bool can_retry, const std::function<void(Range)>& evaluate) {
  for (int64_t done = 0; done < samples;) {
    const int64_t size = std::min(samples - done, most_evaluated_at_once_);
    const std::optional<std::string> problem = budget_.catch_out_of_memory([&] { evaluate({done, done + size}); });
    if (!problem) {
      done += size;
    } else if (size > 1 && can_retry) {
      most_evaluated_at_once_ = size / 2;
    } else {
      throw OutOfMemory("out of memory in an evaluation within {}: {}. {}", budget_.str(), *problem,
                        size == 1 ? budget_.remedies(1) : fmt::format("Try a train.eval_batch_size below {}", size));
    }
  }
}

}  // namespace stoker
