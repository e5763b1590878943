#include "stoker/kernels/ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/dispatch.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels {
namespace {

void expect_images(std::string_view op, const at::Tensor& x, Window window = {}) {
  if (x.dim() != 4) throw Error("{}: the input must be [N, C, H, W]; got {}", op, x.sizes().vec());
  if (window.positions(x.size(2)) == 0 || window.positions(x.size(3)) == 0) {
    throw Error("{}: a window of {} with padding {} must fit the input; got {}", op, window.size, window.padding,
                x.sizes().vec());
  }
}

void expect_convolution(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window,
                        int64_t groups = 1) {
  expect_images("conv2d", x, window);
  if (groups < 1 || x.size(1) % groups != 0 || weight.size(0) % groups != 0)
    throw Error("conv2d: the groups must divide the {} and {} channels; got {}", x.size(1), weight.size(0), groups);
  expect("conv2d", "the weight", weight, {weight.size(0), x.size(1) / groups, window.size, window.size},
         parameters_for(x));
  expect("conv2d", "the bias", bias, {weight.size(0)}, parameters_for(x));
}

void expect_statistics(const at::Tensor& x, const RunningStatistics& running) {
  expect("batch_norm", "the running mean", running.mean, {x.size(1)}, parameters_for(x));
  expect("batch_norm", "the running variance", running.variance, {x.size(1)}, parameters_for(x));
}

void prepare_norm(std::string_view op, const at::Tensor& x, NormEpilogue& epilogue) {
  expect_images(op, x);
  if (epilogue.residual.defined() && epilogue.activation > Activation::kRelu)
    throw Error("{}: the activation after a residual must be ReLU or none", op);
  prepare_epilogue(op, x, epilogue);
}

}  // namespace

at::Tensor activate(const at::Tensor& x, Activation activation) {
  return activation == Activation::kNone ? x : kernels_for(x).activate(x, activation);
}

at::Tensor conv2d(const at::Tensor& images, const Weight& weight, const at::Tensor& bias, Window window,
                  int64_t groups) {
  const at::Tensor x = to_half(images);
  expect_convolution(x, weight.tensor(), bias, window, groups);
  return weight.observe(kernels_for(x).conv2d(x, weight, bias, window, groups), {Role::kConvolution, x, window});
}

at::Tensor conv2d_relu_pool(const at::Tensor& images, const Weight& weight, const at::Tensor& bias, Window window) {
  const at::Tensor x = to_half(images);
  expect_convolution(x, weight.tensor(), bias, window);
  // A hook needs the convolution's own output, which the reference computes as a step of its own.
  return (weight.has_hook(Role::kConvolution) ? aten::kernels() : kernels_for(x))
      .conv2d_relu_pool(x, weight, bias, window);
}

at::Tensor linear(const at::Tensor& rows, const Weight& weight, const at::Tensor& bias, Activation activation) {
  return linear(rows, {{weight, bias}}, activation);
}

at::Tensor linear(const at::Tensor& rows, const std::vector<Affine>& layers, Activation activation) {
  const at::Tensor x = to_half(rows);
  for (const auto& [weight, bias, adapter] : layers) {
    const int64_t out = weight.tensor().size(0);
    expect_weight("linear", weight, {out, x.size(-1)}, x);
    expect("linear", "the bias", bias, {out}, parameters_for(x));
    if (bias.defined() != layers.front().bias.defined())
      throw Error("linear: either all of several layers must have a bias, or none");
    if (!adapter) continue;
    expect_weight("linear", adapter->a, {adapter->a.tensor().size(0), x.size(-1)}, x);
    expect_weight("linear", adapter->b, {out, adapter->a.tensor().size(0)}, x);
  }
  if (std::ranges::any_of(layers, [](const Affine& layer) { return layer.adapter.has_value(); }))
    return activate(kernels_for(x).adapted_linear(x, layers), activation);
  if (activation > Activation::kGelu) return activate(linear(x, layers), activation);
  if (std::ranges::none_of(layers, [](const Affine& layer) { return layer.weight.has_hook(Role::kDense); }))
    return kernels_for(x).linear(x, layers, activation);

  const at::Tensor z = kernels_for(x).linear(x, layers, Activation::kNone);
  Range columns;
  for (const Affine& layer : layers) {
    columns = {columns.end, columns.end + layer.weight.tensor().size(0)};
    layer.weight.observe(z, {Role::kDense, x}, columns);
  }
  return activate(z, activation);
}

at::Tensor max_pool2d(const at::Tensor& x, Window window) {
  expect_images("max_pool2d", x, window);
  return kernels_for(x).max_pool2d(x, window);
}

at::Tensor global_average_pool(const at::Tensor& x) {
  expect_images("global_average_pool", x);
  return kernels_for(x).global_average_pool(x);
}

at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& scales) {
  expect_images("scale_channels", x);
  const at::Tensor factors = to_fp32(scales);
  expect("scale_channels", "the scales", factors, {x.size(0), x.size(1)}, parameters_for(x));
  return kernels_for(x).scale_channels(x, factors);
}

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch, NormEpilogue epilogue) {
  prepare_norm("batch_norm", x, epilogue);
  expect_statistics(x, running);
  return kernels_for(x).batch_norm(x, running, from_batch, epilogue);
}

at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           NormEpilogue epilogue) {
  prepare_norm("batch_norm", x, epilogue);
  expect_statistics(x, running);
  // Implementations send different messages, so a rank without samples must use the same one as the others.
  return kernels_for(x.options()).sync_batch_norm(x, running, batch, epilogue);
}

at::Tensor group_norm(const at::Tensor& x, int64_t groups, NormEpilogue epilogue) {
  prepare_norm("group_norm", x, epilogue);
  if (groups < 1 || x.size(1) % groups != 0)
    throw Error("group_norm: the groups must divide the {} channels; got {}", x.size(1), groups);
  return kernels_for(x).group_norm(x, groups, epilogue);
}

Classification cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing) {
  logits = to_fp32(logits);
  if (logits.dim() != 2) throw Error("cross_entropy: the logits must be [N, K]; got {}", logits.sizes().vec());
  expect("cross_entropy", "the labels", labels, {logits.size(0)}, logits.options().dtype(at::kLong));
  return kernels_for(logits).cross_entropy(logits, labels, smoothing);
}

at::Tensor weighted_cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing,
                                  const at::Tensor& class_weights) {
  logits = to_fp32(logits);
  if (logits.dim() != 2) throw Error("cross_entropy: the logits must be [N, K]; got {}", logits.sizes().vec());
  const int64_t classes = logits.size(1);
  const at::Tensor shares =
      (labels.is_floating_point() ? labels : labels.unsqueeze(1) == at::arange(classes, labels.options()))
          .to(logits.dtype());
  expect("cross_entropy", "the labels' shares", shares, logits.sizes(), logits.options());
  at::Tensor targets =
      shares * (1 - smoothing) + shares.sum(1, /*keepdim=*/true) * (smoothing / static_cast<double>(classes));
  if (class_weights.defined()) targets = targets * move_to(class_weights, logits.options());
  return -(targets * logits.log_softmax(1)).sum();
}

at::Tensor hard_labels(const at::Tensor& labels) {
  return labels.is_floating_point() ? labels.argmax(1).masked_fill(labels.sum(1) == 0, kNoLabel) : labels;
}

}  // namespace stoker::kernels
