#pragma once

#include "stoker/kernels/sequence_ops.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// Layer normalisation with the parameters of `torch.nn.LayerNorm`: `weight` [size] and `bias` [size].
class LayerNorm : public Layer {
 public:
  LayerNorm(int64_t size, double epsilon)
      : weight_(declare("weight", {size}, Initializer::constant(1), {Role::kLayerNorm}).tensor()),
        bias_(declare("bias", {size}, Initializer::constant(0), {Role::kLayerNorm}).tensor()),
        epsilon_(epsilon) {}

  /// Returns `norm(dropout(x) + residual)`, computed by one kernel. `x` and `residual` are [T, size]. If the rows are
  /// divided among the ranks of `group`, the ranks add up their gradients of the parameters.
  at::Tensor forward(const at::Tensor& x, const at::Tensor& residual = {}, const kernels::Dropout& dropout = {},
                     const Group& group = {}) const {
    if (group.size() == 1) return kernels::layer_norm(x, {weight_, bias_, residual}, epsilon_, dropout);
    const Tensors both = kernels::copy_to_tensor_group(at::stack({weight_, bias_}), group).unbind();
    return kernels::layer_norm(x, {both[0], both[1], residual}, epsilon_, dropout);
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
};

}  // namespace stoker::nn
