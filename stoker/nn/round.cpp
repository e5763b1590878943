#include "stoker/nn/round.h"

#include <utility>

namespace stoker::nn {
namespace {

thread_local const Round* current = nullptr;

}  // namespace

Round::Round(kernels::SharedBatch batch) : batch_(std::move(batch)), outer_(std::exchange(current, this)) {}

Round::~Round() { current = outer_; }

const kernels::SharedBatch* Round::shared_batch() {
  return current != nullptr && current->batch_.group.size() > 1 ? &current->batch_ : nullptr;
}

}  // namespace stoker::nn
