#include "stoker/nn/conv2d.h"

#include "stoker/base/error.h"

namespace stoker::nn {

Conv2d::Conv2d(const Conv2dOptions& options) : window_(options.window), groups_(options.groups) {
  if (groups_ < 1 || options.in % groups_ != 0 || options.out % groups_ != 0)
    throw Error("Conv2d: the groups must divide the {} and {} channels; got {}", options.in, options.out, groups_);
  const int64_t in = options.in / groups_;
  const Initializer usual = Initializer::by_fan_in(in * window_.size * window_.size);
  weight_ = declare("weight", {options.out, in, window_.size, window_.size}, options.initializer.value_or(usual),
                    {Role::kConvolution, groups_});
  if (options.bias) bias_ = declare("bias", {options.out}, usual).tensor();
}

at::Tensor Conv2d::forward(const at::Tensor& x) const { return kernels::conv2d(x, weight_, bias_, window_, groups_); }

at::Tensor Conv2d::forward_relu_pool(const at::Tensor& x) const {
  if (groups_ > 1) return at::relu(kernels::max_pool2d(forward(x), {.size = 2, .stride = 2}));
  return kernels::conv2d_relu_pool(x, weight_, bias_, window_);
}

}  // namespace stoker::nn
