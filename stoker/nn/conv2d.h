#pragma once

#include <optional>

#include "stoker/kernels/ops.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

using kernels::Window;

struct Conv2dOptions {
  int64_t in = 0;   ///< The number of input channels.
  int64_t out = 0;  ///< The number of output channels.
  Window window;
  bool bias = true;
  std::optional<Initializer> initializer;  ///< The weight's initializer. By default, that of `torch.nn.Conv2d`.
  int64_t groups = 1;
};

/// A convolution with the parameters of `torch.nn.Conv2d`: `weight` [out, in / groups, size, size] and `bias` [out].
class Conv2d : public Layer {
 public:
  explicit Conv2d(const Conv2dOptions& options);

  /// Maps `x` [N, in, H, W] to [N, out, H', W'].
  at::Tensor forward(const at::Tensor& x) const;
  /// Applies the convolution, ReLU and a 2×2 max-pool, as one kernel where there is one.
  at::Tensor forward_relu_pool(const at::Tensor& x) const;

 private:
  Window window_;
  int64_t groups_;
  Weight weight_;
  at::Tensor bias_;
};

}  // namespace stoker::nn
