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

  /// Returns `norm(dropout(x) + residual)`, computed by one kernel. `x` and `residual` are [T, size].
  at::Tensor forward(const at::Tensor& x, const at::Tensor& residual = {}, const kernels::Dropout& dropout = {}) const {
    return kernels::layer_norm(x, {weight_, bias_, residual}, epsilon_, dropout);
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
};

}  // namespace stoker::nn
