#include "stoker/nn/linear.h"

#include "stoker/base/error.h"

namespace stoker::nn {

Linear::Linear(const LinearOptions& options) : input_group_(options.in.group), output_group_(options.out.group) {
  const auto& [in, out] = std::tie(options.in, options.out);
  if (in.is_divided() && out.is_divided())
    throw Error("Linear: the inputs or the outputs can be divided, but not both");
  const Initializer usual = Initializer::by_fan_in(in.whole);
  affine_.weight = declare("weight", {out.whole, in.whole}, options.initializer.value_or(usual), {Role::kDense},
                           in.is_divided() ? Slice{1, in.own} : Slice{0, out.own});
  if (!options.bias) return;
  affine_.bias =
      declare("bias", {out.whole}, options.initializer ? Initializer::constant(0) : usual, {}, {0, out.own}).tensor();
}

at::Tensor Linear::forward(const at::Tensor& x, Activation activation) const {
  if (input_group_.size() == 1)
    return kernels::linear(kernels::copy_to_tensor_group(x, output_group_), {affine_}, activation);

  // The sum over the ranks must contain the bias once, but every rank needs the bias's gradient.
  const at::Tensor& bias = affine_.bias;
  const at::Tensor own_bias = input_group_.is_leader() || !bias.defined() ? bias : bias - bias.detach();
  return kernels::activate(
      kernels::reduce_from_tensor_group(kernels::linear(x, affine_.weight, own_bias), input_group_), activation);
}

void Linear::store_together(const std::vector<std::shared_ptr<Linear>>& layers) {
  for (size_t i = 1; i < layers.size(); ++i) {
    const auto& [weight, bias] = layers[i - 1]->affine_;
    layers[i]->store_after("weight", weight.tensor());
    if (layers[i]->affine_.bias.defined()) layers[i]->store_after("bias", bias);
  }
}

at::Tensor Linear::fused(const at::Tensor& x, const std::vector<std::shared_ptr<Linear>>& layers) {
  std::vector<kernels::Affine> affines;
  for (const auto& layer : layers) {
    if (layer->input_group_.size() > 1) throw Error("Linear::fused: the layers' inputs must not be divided");
    affines.push_back(layer->affine_);
  }
  return kernels::linear(kernels::copy_to_tensor_group(x, layers.at(0)->output_group_), affines);
}

}  // namespace stoker::nn
