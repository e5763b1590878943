// Each operation checks its arguments, hands over to its tuned form where that applies, and otherwise is its
// own definition in plain ATen.
#include "stoker/kernels/ops.h"

#include "stoker/base/error.h"
#include "stoker/kernels/across_ranks.h"
#include "stoker/kernels/checks.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/precision.h"
#include "stoker/kernels/tap.h"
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

void prepare_norm(std::string_view op, const at::Tensor& x, NormTail& tail) {
  expect_images(op, x);
  if (tail.activation == Activation::kGelu) throw Error("{}: the activation must be ReLU or none", op);
  prepare_tail(op, x, tail);
}

at::Tensor finish_norm(const at::Tensor& normalized, const at::Tensor& x, const NormTail& tail) {
  const at::Tensor y = normalized.to(x.dtype());
  return activate(tail.residual.defined() ? y + tail.residual : y, tail.activation);
}

at::Tensor convolve(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window,
                    int64_t groups) {
  if (!runs_tuned(x) || groups > 1 || window.dilation > 1) {
    return at::conv2d(x, cast_parameter(weight, x), cast_parameter(bias, x), window.stride, window.padding,
                      window.dilation, groups);
  }
  if (cpu::is_narrow(x, weight, window)) return cpu::narrow_conv2d(x, weight, bias, window, /*pool=*/false);
  if (Scoped<Policy>::current().winograd && cpu::suits_winograd(x, weight, window))
    return cpu::winograd_conv2d(x, weight, bias, window);
  const bool suits_patches = cpu::suits_patches(x, window);
  // A window of one pixel has no taps on padding to skip, and its patches make a single product.
  const bool is_one_product = suits_patches && window.size == 1;
  if (!is_one_product && cpu::has_tiny_maps(x, weight, window)) return cpu::tiny_map_conv2d(x, weight, bias, window);
  if (suits_patches) return cpu::patch_conv2d(x, weight, bias, window);
  return cpu::conv2d(x, weight, bias, window);
}

at::Tensor multiply(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation) {
  if (runs_tuned(x)) return cpu::linear(x, layers, activation);
  const auto joined = [&](at::Tensor Affine::* part) {
    Tensors parts;
    for (const Affine& layer : layers) parts.push_back(cast_parameter(layer.*part, x));
    return parts.size() == 1 ? parts.front() : at::cat(parts);
  };
  return activate(at::linear(x, joined(&Affine::weight), joined(&Affine::bias)), activation);
}

}  // namespace

at::Tensor conv2d(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, Window window,
                  int64_t groups) {
  const at::Tensor x = lowered(images);
  expect_convolution(x, weight, bias, window, groups);
  return tapped(convolve(x, weight, bias, window, groups), {Role::kConvolution, weight, x, window});
}

at::Tensor conv2d_relu_pool(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  const at::Tensor x = lowered(images);
  expect_convolution(x, weight, bias, window);
  const bool can_fuse = window.positions(std::min(x.size(2), x.size(3))) >= 2 && window.dilation == 1 &&
                        !is_tapped(weight, Role::kConvolution);
  if (runs_tuned(x) && can_fuse && cpu::is_narrow(x, weight, window)) {
    return cpu::narrow_conv2d(x, weight, bias, window, /*pool=*/true);
  }
  // The two commute, and the pooled map is the smaller.
  return at::relu(max_pool2d(conv2d(x, weight, bias, window), {.size = 2, .stride = 2}));
}

at::Tensor linear(const at::Tensor& rows, const at::Tensor& weight, const at::Tensor& bias, Activation activation) {
  return linear(rows, {{weight, bias}}, activation);
}

at::Tensor linear(const at::Tensor& rows, const std::vector<Affine>& layers, Activation activation) {
  const at::Tensor x = lowered(rows);
  for (const auto& [weight, bias] : layers) {
    expect("linear", "the weight", weight, {weight.size(0), x.size(-1)}, parameters_for(x));
    expect("linear", "the bias", bias, {weight.size(0)}, parameters_for(x));
    if (layers.size() > 1 && !bias.defined()) throw Error("linear: each of several layers needs a bias");
  }
  if (std::ranges::none_of(layers, [](const Affine& layer) { return is_tapped(layer.weight, Role::kDense); }))
    return multiply(x, layers, activation);

  const at::Tensor z = multiply(x, layers, Activation::kNone);
  Range columns;
  for (const Affine& layer : layers) {
    columns = {columns.end, columns.end + layer.weight.size(0)};
    tapped(z, {Role::kDense, layer.weight, x}, columns);
  }
  return activate(z, activation);
}

at::Tensor max_pool2d(const at::Tensor& x, Window window) {
  expect_images("max_pool2d", x, window);
  if (runs_tuned(x) && window.dilation == 1 && cpu::can_max_pool(window)) return cpu::max_pool2d(x, window);
  return at::max_pool2d(x, window.size, window.stride, window.padding, window.dilation);
}

at::Tensor global_average_pool(const at::Tensor& x) {
  expect_images("global_average_pool", x);
  return runs_tuned(x) ? cpu::global_average_pool(x) : x.mean({2, 3});
}

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch, NormTail tail) {
  prepare_norm("batch_norm", x, tail);
  expect_statistics(x, running);
  if (runs_tuned(x)) return cpu::batch_norm(x, running, from_batch, tail);
  return finish_norm(at::batch_norm(x, tail.weight, tail.bias, running.mean, running.variance, from_batch,
                                    running.momentum, kNormEpsilon, /*cudnn_enabled=*/true),
                     x, tail);
}

at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           NormTail tail) {
  prepare_norm("batch_norm", x, tail);
  expect_statistics(x, running);
  // The two forms send different messages, so a rank without samples must take the same one.
  if (is_tuned_for(x.options())) return cpu::sync_batch_norm(x, running, batch, tail);
  return finish_norm(batch_norm_across_ranks(widened(x), running, batch, tail), x, tail);
}

at::Tensor group_norm(const at::Tensor& x, int64_t groups, NormTail tail) {
  prepare_norm("group_norm", x, tail);
  if (groups < 1 || x.size(1) % groups != 0) {
    throw Error("group_norm: the groups must divide the {} channels; got {}", x.size(1), groups);
  }
  if (runs_tuned(x)) return cpu::group_norm(x, groups, tail);
  const at::Tensor input = Scoped<Policy>::current().fp32_norms ? widened(x) : x;
  return finish_norm(
      at::group_norm(input, groups, tail.weight.to(input.dtype()), tail.bias.to(input.dtype()), kNormEpsilon), x, tail);
}

Classification cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing) {
  logits = widened(logits);
  if (logits.dim() != 2) throw Error("cross_entropy: the logits must be [N, K]; got {}", logits.sizes().vec());
  expect("cross_entropy", "the labels", labels, {logits.size(0)}, logits.options().dtype(at::kLong));
  if (runs_tuned(logits)) return cpu::cross_entropy(logits, labels, smoothing);

  const int64_t classes = logits.size(1);
  const at::Tensor label = labels.clamp_min(0).unsqueeze(1);
  const at::Tensor scores = logits.detach();
  const at::Tensor own = scores.gather(1, label);
  const at::Tensor beaten = (scores < own) | ((scores == own) & (at::arange(classes, labels.options()) > label));
  return {at::cross_entropy_loss(logits, labels, {}, at::Reduction::Sum, kNoLabel, smoothing),
          (classes - 1 - beaten.sum(1)).masked_fill(labels == kNoLabel, classes)};
}

at::Tensor weighted_cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing,
                                  const at::Tensor& class_weights) {
  logits = widened(logits);
  if (logits.dim() != 2) throw Error("cross_entropy: the logits must be [N, K]; got {}", logits.sizes().vec());
  const int64_t classes = logits.size(1);
  const at::Tensor shares =
      (labels.is_floating_point()
           ? labels
           : labels.unsqueeze(1) == at::arange(classes, at::kLong).to(labels.device(), /*non_blocking=*/true))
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
