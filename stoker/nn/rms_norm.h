#pragma once

#include "stoker/kernels/decoder_ops.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// Root-mean-square normalisation with the parameter of `torch.nn.RMSNorm`: `weight` [size].
class RmsNorm : public Layer {
 public:
  RmsNorm(int64_t size, double epsilon)
      : weight_(declare("weight", {size}, Initializer::constant(1), {Role::kLayerNorm}).tensor()), epsilon_(epsilon) {}

  /// Normalises each row of `x` [T, size]. If the rows are divided among the ranks of `group`, as the heads of
  /// attention are, the ranks add up their gradients of the weight.
  at::Tensor forward(const at::Tensor& x, const Group& group = {}) const {
    return kernels::rms_norm(x, kernels::copy_to_tensor_group(weight_, group), epsilon_);
  }

 private:
  at::Tensor weight_;
  double epsilon_;
};

}  // namespace stoker::nn
