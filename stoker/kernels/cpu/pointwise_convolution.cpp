// A 1×1 convolution of channels-last images is a dense layer with a row for each pixel.
#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/runtime/gradients.h"

namespace stoker::kernels::cpu {
namespace {

at::Tensor rows_of(const at::Tensor& images) { return images.permute({0, 2, 3, 1}).view({-1, images.size(1)}); }

class PointwiseConvolution final : public ConvolutionOp {
 public:
  explicit PointwiseConvolution(Window window) : ConvolutionOp(window) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor y = empty_images(output_shape(x, weight), x.options());
    multiply(rows_of(y), rows_of(x), rows_of(weight).t(), bias);
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = channels_last(gradient);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted()) add_product(rows_of(dweight.buffer()), rows_of(dy).t(), rows_of(x));
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    const at::Tensor dx = wants_gradient(0) ? empty_images(x.sizes(), x.options()) : at::Tensor();
    if (dx.defined()) multiply(rows_of(dx), rows_of(dy), rows_of(weight));
    return {dx, dweight.result(), dbias.result()};
  }
};

}  // namespace

bool is_pointwise(const at::Tensor& x, Window window) {
  return window.size == 1 && window.stride == 1 && window.padding == 0 && has_own_products_for(x);
}

at::Tensor pointwise_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return apply(c10::make_intrusive<PointwiseConvolution>(window),
               {channels_last(x), channels_last(weight), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
