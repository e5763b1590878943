#include "stoker/models/target_scale.h"

namespace stoker {

void rescale_output_layer(LazyStateDict& state, const Model& model, const TargetScale& from, const TargetScale& to) {
  const auto weight = state.find(model.output_layer + ".weight");
  const auto bias = state.find(model.output_layer + ".bias");
  if (weight == state.end() || bias == state.end())
    throw InputError("a regression needs a model whose Model::output_layer is a linear layer with a bias");
  const auto vector = [](const std::vector<double>& values) { return at::tensor(values, at::kDouble); };
  const at::Tensor factors = vector(from.deviations) / vector(to.deviations);
  const at::Tensor shifts = (vector(from.means) - vector(to.means)) / vector(to.deviations);
  weight->second = [load = weight->second, factors] { return load() * factors.unsqueeze(1); };
  bias->second = [load = bias->second, factors, shifts] { return load() * factors + shifts; };
}

}  // namespace stoker
