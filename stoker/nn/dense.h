#pragma once

#include <optional>

#include "stoker/kernels/ops.h"
#include "stoker/nn/layer.h"

/// The layers that multiply by a weight. Names and default initial values are those of `torch.nn`.
namespace stoker::nn {

using kernels::Activation;
using kernels::Window;

class Linear : public Layer {
 public:
  Linear(int64_t in, int64_t out);
  /// With a bias that starts at zero.
  Linear(int64_t in, int64_t out, Initializer initializer);

  at::Tensor forward(const at::Tensor& x, Activation activation = Activation::kNone) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

struct Conv2dOptions {
  int64_t in = 0;
  int64_t out = 0;
  Window window;
  bool bias = true;
  std::optional<Initializer> initializer;  ///< For the weight.
  int64_t groups = 1;
};

class Conv2d : public Layer {
 public:
  explicit Conv2d(const Conv2dOptions& options);

  at::Tensor forward(const at::Tensor& x) const;
  /// `forward`, ReLU and a 2×2 max-pool, as one kernel.
  at::Tensor forward_relu_pool(const at::Tensor& x) const;

 private:
  Window window_;
  int64_t groups_;
  at::Tensor weight_;
  at::Tensor bias_;
};

}  // namespace stoker::nn
