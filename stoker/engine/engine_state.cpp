// What of the engine goes into a checkpoint, and the exchange of the weights with their average.
#include "stoker/base/scoped.h"
#include "stoker/engine/engine.h"
#include "stoker/engine/state.h"
#include "stoker/runtime/allocator.h"

namespace stoker {

void Engine::with_final_weights(const std::function<void()>& work) {
  swap_with_average();
  work();
  swap_with_average();
}

void Engine::swap_with_average() {
  if (!average_ || updates_ == 0) return;
  const Scoped accounting(Accounting{.counts = false});
  average_->swap();
  if (parameters_.shards_updates()) share_updated_values(parameters_, group_);
  note_new_weights();
}

TrainingState Engine::training_state() const {
  TrainingState state{optimizer_->state(), optimizer_->whole_state()};
  if (average_) {
    state.by_element.emplace_back(WeightAverage::kState, average_->values());
    std::ranges::copy(average_->buffers(), std::back_inserter(state.whole));
  }
  return state;
}

NamedTensors Engine::gather_state() const { return stoker::gather_state(training_state(), parameters_, group_); }

void Engine::restore_state(int64_t updates, const StateReader& read) {
  scatter_state(training_state(), parameters_, group_, read);
  updates_ = updates;
  swap_with_average();
}

}  // namespace stoker
