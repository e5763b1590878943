#include "stoker/engine/packed_weights.h"

namespace stoker {

PackedWeights::PackedWeights(const ParameterStore& parameters, const EngineOptions& options) {
  const kernels::Policy policy = options.policy();
  if (policy.half || policy.backend != kernels::Backend::kTuned || parameters.shards_values()) return;
  for (const nn::Parameter& parameter : parameters.frozen()) {
    if (parameter.purpose.role == nn::Role::kDense && parameter.weight.storage() == nn::StorageFormat::kBf16 &&
        parameter.tensor.is_cpu())
      weights_.push_back(parameter.weight);
  }
}

void PackedWeights::pack() const {
  for (const nn::Weight& weight : weights_) {
    const at::Tensor& tensor = weight.tensor();
    if (kernels::is_placeholder(tensor)) continue;
    weight.set_packed(kernels::PackedMatrix(tensor));
    tensor.set_data(kernels::placeholder(tensor.sizes(), tensor.options()));
  }
}

void PackedWeights::unpack() const {
  for (const nn::Weight& weight : weights_) {
    if (weight.packed() != nullptr && kernels::is_placeholder(weight.tensor()))
      weight.tensor().set_data(weight.packed()->unpacked());
    weight.set_packed(std::nullopt);
  }
}

}  // namespace stoker
