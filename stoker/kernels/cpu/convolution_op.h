#pragma once

#include "stoker/kernels/op.h"
#include "stoker/kernels/window.h"

namespace stoker::kernels::cpu {

/// The base class of the convolution implementations. Their inputs are the images [N, C, H, W], the weight
/// [filters, C, size, size] and the bias [filters].
class ConvolutionOp : public Op {
 public:
  int64_t flops(const Tensors& inputs) const final {
    const at::Tensor& x = inputs[0];
    return 2 * x.size(0) * window_.positions(x.size(2)) * window_.positions(x.size(3)) * inputs[1].numel();
  }

 protected:
  explicit ConvolutionOp(Window window, std::string_view name = "conv2d") : Op(name), window_(window) {}

  std::array<int64_t, 4> output_shape(const at::Tensor& x, const at::Tensor& weight) const {
    return {x.size(0), weight.size(0), window_.positions(x.size(2)), window_.positions(x.size(3))};
  }

  Window window_;
};

}  // namespace stoker::kernels::cpu
