// How the engine keeps within its memory: the probe before the first step, and a shortage in a later one.
#include "stoker/base/log.h"
#include "stoker/base/trace.h"
#include "stoker/engine/engine.h"
#include "stoker/engine/executor.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/nn/second_pass.h"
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

void Engine::probe(const Batch& batch, int64_t reserve) {
  const nn::Backup buffers = back_up_buffers(model_);
  model_.set_training(true);
  std::string shortage;
  const int64_t own = largest_that_fits(batch.size(), [&](int64_t size) {
    const auto excess = budget_->excess_in([&] {
      const at::Tensor reserved =
          at::empty({reserve + most_bytes_in_flight(parameters_)}, tensor_options_.dtype(at::kByte));
      Passes& passes = executor_->passes();
      const Batch part = batch.to(tensor_options_).slice(0, size);
      const Scores scores = passes.score(passes.forward(stages_->blocks(0), task_.inputs(part)), part);
      passes.backward(scores.losses, loss_gradients(scores, task_.denominators(batch)));
    });
    shortage = excess.value_or(shortage);
    return !excess;
  });
  buffers.restore();
  if (own == 0) {
    throw OptionError("micro_batch_size", "is auto, but memory runs out on even one sample within {}: {}. {}",
                      budget_->str(), shortage, budget_->remedies(1));
  }
  micro_batch_size_ = std::ranges::min(group().gather(own)).get<int64_t>();
}

std::string Engine::describe_micro_batches() const {
  const int64_t size = micro_batch_size_.value_or(0);
  return fmt::format(
      "micro-batches of {} sample{}{}", size, size == 1 ? "" : "s",
      statistics_->empty() ? "" : "; batch norm sees one at a time, so its statistics change with their size");
}

Tally Engine::accumulate_within_budget(const Batch& batch, int64_t step, const Totals& whole, const Tally& blank) {
  const bool can_retry = options_.micro_batch_size.is_auto && group().size() == 1;
  // One process can repeat a failed step, or save the steps before it, once the buffers are as they were.
  const nn::Backup buffers = group().size() == 1 ? back_up_buffers(model_) : nn::Backup({});
  while (true) {
    Tally tally;
    const auto shortage = budget_->shortage_in([&] {
      try {
        tally = accumulate(batch, step, whole, blank);
      } catch (...) {
        buffers.restore();
        throw;
      }
    });
    if (!shortage) return tally;

    const int64_t size = std::min(batch.size(), micro_batch_size_.value_or(batch.size()));
    const std::string what = fmt::format("out of memory at step {} within {}: {}", step + 1, budget_->str(), *shortage);
    if (!options_.micro_batch_size.is_auto || size <= 1) throw OutOfMemory("{}. {}", what, budget_->remedies(size));
    if (!can_retry) throw PassingShortage("{}. The run will continue with smaller micro-batches", what);
    micro_batch_size_ = size / 2;
    log::warn("{}. Repeating it in {}", what, describe_micro_batches());
  }
}

Tally Engine::evaluate(const Batch& batch) {
  const at::NoGradGuard no_gradients;
  refresh_weights();
  model_.set_training(false);
  Tally tally{batch.size(), task_.denominators(batch)};
  const Batch on_device = batch.to(tensor_options_);
  for (int64_t done = 0; done < batch.size();) {
    const trace::Span span("forward", tally.times.forward);
    const int64_t size = std::min(batch.size() - done, most_evaluated_at_once_);
    const auto shortage = budget_->shortage_in([&] {
      for (const Scores& scores : executor_->evaluate(on_device.slice(done, done + size))) tally.add(scores);
      done += size;
    });
    if (!shortage) continue;
    if (size == 1 || splits_model()) {  // The other ranks are in the middle of it.
      throw OutOfMemory("out of memory in an evaluation within {}: {}. {}", budget_->str(), *shortage,
                        size == 1 ? budget_->remedies(1) : fmt::format("Try a train.eval_batch_size below {}", size));
    }
    most_evaluated_at_once_ = size / 2;
  }
  trace::timed("communication", tally.times.communication, [&] { executor_->finish_evaluating(); });
  return as_reported(std::move(tally));
}

}  // namespace stoker
