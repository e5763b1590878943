#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::cpu {
namespace {

using onednn::Layout;
using onednn::Primitive;

/// A oneDNN primitive, and the reorder between Stoker's layout of the weights and the primitive's own.
struct Pass {
  Primitive compute;
  Primitive reorder;
};

class Convolution final : public ConvolutionOp {
 public:
  Convolution(Weight weight, Window window, int64_t groups)
      : ConvolutionOp(window), weight_(std::move(weight)), groups_(groups) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor x = onednn::multipliable(inputs[0]);
    const at::Tensor weight = by_groups(weight_.as(x.scalar_type()));
    const at::Tensor& bias = inputs[2];
    const at::Tensor y = empty_images(output_shape(x, inputs[1]), x.options());
    const Pass pass = onednn::cached(key(x, weight, bias), [&] {
      const Primitive compute(describe_forward(x, weight, bias, y));
      return Pass{compute, onednn::reorder(onednn::layout_of(weight), compute.layout(DNNL_ARG_WEIGHTS))};
    });
    const at::Tensor packed = pack(pass, weight);
    pass.compute.run({{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, packed}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, y}});
    saved = {inputs[0], inputs[1], bias, weight};
    return y.to(inputs[0].dtype());
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor dy = onednn::multipliable(channels_last(gradient));
    const GradientSink dweight(saved[1]);
    const GradientSink dbias(saved[2]);
    if (dweight.is_wanted()) add_weight_gradient(onednn::multipliable(saved[0]), dy, by_groups(dweight.buffer()));
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    return {wants_gradient(0) ? input_gradient(saved[0].sizes(), dy, saved[3]) : at::Tensor(), dweight.result(),
            dbias.result()};
  }

 private:
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  at::Tensor input_gradient(at::IntArrayRef shape, const at::Tensor& dy, const at::Tensor& weight) const {
    const at::Tensor dx = empty_images(shape, dy.options());
    const Pass pass = onednn::cached(key(dx, weight), [&] {
      const Primitive compute(dnnl::convolution_backward_data::primitive_desc(
          onednn::engine(), kDirect, images(dx), any_layout(weight, dx), images(dy), strides(), gaps(), padding(),
          padding(), describe_forward(dx, weight, {}, dy), onednn::attributes()));
      return Pass{compute, onednn::reorder(onednn::layout_of(weight), compute.layout(DNNL_ARG_WEIGHTS))};
    });
    const at::Tensor packed = pack(pass, weight);
    pass.compute.run({{DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_WEIGHTS, packed}, {DNNL_ARG_DIFF_SRC, dx}});
    return dx;
  }

  void add_weight_gradient(const at::Tensor& x, const at::Tensor& dy, const at::Tensor& dweight) const {
    const Pass pass = onednn::cached(key(x, dweight), [&] {
      const Primitive compute(dnnl::convolution_backward_weights::primitive_desc(
          onednn::engine(), kDirect, images(x), any_layout(dweight, dweight), images(dy), strides(), gaps(), padding(),
          padding(), describe_forward(x, dweight, {}, dy), onednn::attributes()));
      return Pass{compute, onednn::reorder(compute.layout(DNNL_ARG_DIFF_WEIGHTS), onednn::layout_of(dweight),
                                           /*accumulate=*/true)};
    });
    const at::Tensor packed = onednn::buffer_for(pass.compute.layout(DNNL_ARG_DIFF_WEIGHTS), x.device());
    pass.compute.run({{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
    pass.reorder.run({{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, dweight}});
  }

  dnnl::convolution_forward::primitive_desc describe_forward(const at::Tensor& x, const at::Tensor& weight,
                                                             const at::Tensor& bias, const at::Tensor& y) const {
    return {onednn::engine(),
            dnnl::prop_kind::forward_training,
            kDirect,
            images(x),
            any_layout(weight, x),
            onednn::layout_of(bias),
            images(y),
            strides(),
            gaps(),
            padding(),
            padding(),
            onednn::attributes()};
  }

  at::Tensor by_groups(const at::Tensor& weight) const {
    return groups_ == 1 ? weight : weight.unflatten(0, {groups_, -1});
  }

  static at::Tensor pack(const Pass& pass, const at::Tensor& weight) {
    const at::Tensor packed = onednn::buffer_for(pass.compute.layout(DNNL_ARG_WEIGHTS), weight.device());
    pass.reorder.run({{DNNL_ARG_FROM, weight}, {DNNL_ARG_TO, packed}});
    return packed;
  }

  static Layout images(const at::Tensor& x) {
    return {x.sizes().vec(), onednn::type_of(x), dnnl::memory::format_tag::nhwc};
  }
  static Layout any_layout(const at::Tensor& weight, const at::Tensor& typed_as) {
    return {weight.sizes().vec(), onednn::type_of(typed_as), dnnl::memory::format_tag::any};
  }

  std::vector<int64_t> key(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias = {}) const {
    return onednn::key_of({x, weight, bias}, {window_.size, window_.stride, window_.padding, window_.dilation});
  }
  dnnl::memory::dims strides() const { return {window_.stride, window_.stride}; }
  dnnl::memory::dims gaps() const { return {window_.dilation - 1, window_.dilation - 1}; }
  dnnl::memory::dims padding() const { return {window_.padding, window_.padding}; }

  Weight weight_;
  int64_t groups_;
};

}  // namespace

at::Tensor onednn_conv2d(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window,
                         int64_t groups) {
  return apply(c10::make_intrusive<Convolution>(weight, window, groups),
               {channels_last(x), weight.tensor(), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
