#include "stoker/nn/transformer/mlp.h"

#include "stoker/kernels/decoder_ops.h"

namespace stoker::nn {

Mlp::Mlp(Layer& owner, const TransformerDimensions& dimensions, const MlpOptions& options)
    : activation_(options.activation) {
  const Division features = Division::of(dimensions.tensor, "feed_forward", options.features);
  const LinearOptions widening = dimensions.input_projection(features, options.bias);
  if (!options.gate_name.empty()) gate_ = owner.add<Linear>(options.gate_name, widening);
  up_ = owner.add<Linear>(options.up_name, widening);
  if (gate_) Linear::store_together({gate_, up_});
  down_ = owner.add<Linear>(options.down_name, dimensions.output_projection(features, options.bias));
}

at::Tensor Mlp::forward(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows) const {
  const at::Tensor features = gate_ ? kernels::swiglu(Linear::fused(x, {gate_, up_}, context, rows))
                                    : up_->forward(x, context, rows, activation_);
  return down_->forward(features, context, rows);
}

}  // namespace stoker::nn
