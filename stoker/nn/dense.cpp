#include "stoker/nn/dense.h"

#include <cmath>

namespace stoker::nn {
namespace {

Initializer by_fan_in(int64_t fan_in) { return Initializer::uniform(1 / std::sqrt(static_cast<double>(fan_in))); }

}  // namespace

Linear::Linear(int64_t in, int64_t out)
    : weight_(declare("weight", {out, in}, by_fan_in(in))), bias_(declare("bias", {out}, by_fan_in(in))) {}

Linear::Linear(int64_t in, int64_t out, Initializer initializer)
    : weight_(declare("weight", {out, in}, initializer)), bias_(declare("bias", {out}, Initializer::constant(0))) {}

at::Tensor Linear::forward(const at::Tensor& x, Activation activation) const {
  return kernels::linear(x, weight_, bias_, activation);
}

Conv2d::Conv2d(const Conv2dOptions& options) : window_(options.window) {
  const Initializer usual = by_fan_in(options.in * window_.size * window_.size);
  weight_ =
      declare("weight", {options.out, options.in, window_.size, window_.size}, options.initializer.value_or(usual));
  if (options.bias) bias_ = declare("bias", {options.out}, usual);
}

at::Tensor Conv2d::forward(const at::Tensor& x) const { return kernels::conv2d(x, weight_, bias_, window_); }

at::Tensor Conv2d::forward_relu_pool(const at::Tensor& x) const {
  return kernels::conv2d_relu_pool(x, weight_, bias_, window_);
}

}  // namespace stoker::nn
