#include "stoker/optim/parameter_store.h"

#include <set>

#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

constexpr int64_t kAlignment = 16;

/// Gives a parameter the memory `place`, and its first values.
void settle(const nn::Parameter& parameter, const at::Tensor& place, uint64_t seed) {
  if (parameter.initializer) {
    parameter.initializer->fill(place, Random(seed).fork("init").fork(parameter.name));
  } else {
    place.copy_(parameter.tensor);
  }
  parameter.tensor.set_data(place);
}

}  // namespace

at::Tensor ParameterStore::Entry::view(const at::Tensor& flat) const {
  // Convolution weights are channels-last, which oneDNN and cuDNN both read fastest.
  const at::Tensor elements = flat.narrow(0, range.begin, tensor.numel());
  if (tensor.dim() != 4) return elements.view(tensor.sizes());
  return elements.view({tensor.size(0), tensor.size(2), tensor.size(3), tensor.size(1)}).permute({0, 3, 1, 2});
}

ParameterStore::ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed,
                               const at::TensorOptions& options) {
  const at::NoGradGuard no_gradients;
  std::set<const void*> seen;
  std::vector<const nn::Parameter*> trainable;
  int64_t size = 0;
  for (const nn::Parameter& parameter : parameters) {
    if (!seen.insert(parameter.tensor.unsafeGetTensorImpl()).second) continue;
    if (!parameter.tensor.requires_grad()) {
      settle(parameter, at::empty(parameter.tensor.sizes(), options), seed);
      continue;
    }
    const int64_t end = size + ceil_div(parameter.tensor.numel(), kAlignment) * kAlignment;
    entries_.push_back({parameter.name, parameter.tensor, {size, end}});
    trainable.push_back(&parameter);
    size = end;
  }

  values_ = at::zeros({size}, options);
  gradients_ = at::zeros({size}, options);
  for (size_t i = 0; i < entries_.size(); ++i) {
    settle(*trainable[i], entries_[i].view(values_), seed);
    entries_[i].tensor.mutable_grad() = entries_[i].view(gradients_);
  }
}

int64_t ParameterStore::count() const {
  int64_t count = 0;
  for (const Entry& entry : entries_) count += entry.tensor.numel();
  return count;
}

}  // namespace stoker
