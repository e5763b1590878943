#include "stoker/engine/half_copies.h"

namespace stoker {

HalfCopies::HalfCopies(const ParameterStore& parameters, std::optional<at::ScalarType> half) : parameters_(parameters) {
  if (!half || parameters.shards_values()) return;
  if (!parameters.offloads()) {
    trainable_ = at::empty_like(parameters.values(), *half);
    for (const ParameterStore::Entry& entry : parameters.entries()) entry.weight.set_half_copy(entry.view(trainable_));
  }
  for (const nn::Parameter& parameter : parameters.frozen()) {
    const bool is_multiplied =
        parameter.purpose.role == nn::Role::kDense || parameter.purpose.role == nn::Role::kConvolution;
    if (!is_multiplied || parameter.weight.storage() != nn::StorageFormat::kFull) continue;
    parameter.weight.set_half_copy(
        frozen_.emplace_back(parameter.weight, at::empty_like(parameter.tensor, *half)).second);
  }
}

HalfCopies::~HalfCopies() {
  for (const auto& [weight, copy] : frozen_) weight.set_half_copy({});
  if (!trainable_.defined()) return;
  for (const ParameterStore::Entry& entry : parameters_.entries()) entry.weight.set_half_copy({});
}

void HalfCopies::invalidate(bool frozen_too) {
  is_trainable_stale_ = true;
  is_frozen_stale_ |= frozen_too;
}

void HalfCopies::refresh() {
  if (std::exchange(is_trainable_stale_, false) && trainable_.defined()) trainable_.copy_(parameters_.values());
  if (!std::exchange(is_frozen_stale_, false)) return;
  for (const auto& [weight, copy] : frozen_) copy.copy_(weight.tensor());
}

int64_t HalfCopies::bytes() const {
  size_t total = trainable_.defined() ? trainable_.nbytes() : 0;
  for (const auto& [weight, copy] : frozen_) total += copy.nbytes();
  return static_cast<int64_t>(total);
}

}  // namespace stoker
