// The reference definitions of the operations in kernels/ops.h.
#include "stoker/kernels/aten/ops.h"

#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::aten {
namespace {

/// An all-reduce. Every rank's output depends on every rank's input alike, so the backward pass is an all-reduce too.
class SumOverRanks final : public Op {
 public:
  explicit SumOverRanks(Group group) : Op("sum_over_ranks"), group_(std::move(group)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override { return sum(inputs[0]); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {sum(gradient)}; }

 private:
  at::Tensor sum(const at::Tensor& own) const {
    at::Tensor total = own.clone(at::MemoryFormat::Contiguous);
    group_.all_reduce(total)->wait();
    return total;
  }

  Group group_;
};

/// Returns `batch_norm` over the samples of all ranks, without the residual and the activation.
at::Tensor batch_norm_across_ranks(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                                   const NormEpilogue& epilogue) {
  const auto count = static_cast<double>(batch.samples * x.size(2) * x.size(3));
  const auto mean_of = [&](const at::Tensor& values) {
    return apply(c10::make_intrusive<SumOverRanks>(batch.group), {values.sum({0, 2, 3})}) / count;
  };
  const auto by_channel = [](const at::Tensor& values) { return values.view({-1, 1, 1}); };

  const at::Tensor mean = mean_of(x);
  const at::Tensor deviation = x - by_channel(mean);
  const at::Tensor variance = mean_of(deviation.square());
  running.mean.lerp_(mean.detach(), running.momentum);
  running.variance.lerp_(variance.detach() * (count / (count - 1)), running.momentum);
  return at::addcmul(by_channel(epilogue.bias), deviation,
                     by_channel(epilogue.weight * at::rsqrt(variance + running.epsilon)));
}

at::Tensor finish_norm(const at::Tensor& normalized, const at::Tensor& x, const NormEpilogue& epilogue) {
  const at::Tensor y = normalized.to(x.dtype());
  return activate(epilogue.residual.defined() ? y + epilogue.residual : y, epilogue.activation);
}

at::Tensor apply_activation(const at::Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::kNone:
      return x;
    case Activation::kRelu:
      return at::relu(x);
    case Activation::kGelu:
      return at::gelu(x);
    case Activation::kGeluTanh:
      return at::gelu(x, "tanh");
    case Activation::kRelu6:
      return at::relu6(x);
    case Activation::kSilu:
      return at::silu(x);
    case Activation::kHardSwish:
      return at::hardswish(x);
  }
  return x;
}

at::Tensor conv2d(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window, int64_t groups) {
  return at::conv2d(x, cast_parameter(weight, x), cast_parameter(bias, x), window.stride, window.padding,
                    window.dilation, groups);
}

at::Tensor conv2d_relu_pool(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window) {
  // ReLU and the pool commute, and the pooled map is the smaller.
  return at::relu(kernels::max_pool2d(kernels::conv2d(x, weight, bias, window), {.size = 2, .stride = 2}));
}

/// Under mixed precision, the rounded operands are multiplied in float32, so a weight's gradient is never rounded, as
/// in the tuned kernels. Muon would amplify that rounding error in a gradient of low rank.
at::Tensor linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  Tensors weights;
  Tensors biases;
  for (const Affine& layer : layers) {
    weights.push_back(round_parameter(layer.weight, x));
    biases.push_back(round_parameter(layer.bias, x));
  }
  const auto joined = [](const Tensors& parts) {
    return parts.size() == 1 || !parts.front().defined() ? parts.front() : at::cat(parts);
  };
  return activate(at::linear(to_fp32(x), joined(weights), joined(biases)).to(x.dtype()), activation);
}

at::Tensor adapted_linear(const at::Tensor& x, const std::vector<Affine>& layers) {
  Tensors outputs;
  for (const auto& [weight, bias, adapter] : layers) {
    outputs.push_back(kernels::linear(x, weight, bias));
    if (!adapter) continue;
    const at::Tensor kept = kernels::dropout(x.reshape({-1, x.size(-1)}), adapter->dropout);
    const at::Tensor update = kernels::linear(kernels::linear(kept, adapter->a, {}), adapter->b, {});
    outputs.back() = at::add(outputs.back(), update.view_as(outputs.back()), adapter->scale);
  }
  return outputs.size() == 1 ? outputs.front() : at::cat(outputs, -1);
}

at::Tensor max_pool2d(const at::Tensor& x, Window window) {
  return at::max_pool2d(x, window.size, window.stride, window.padding, window.dilation);
}

at::Tensor global_average_pool(const at::Tensor& x) { return x.mean({2, 3}); }

at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& scales) {
  return x * scales.to(x.dtype()).unsqueeze(2).unsqueeze(3);
}

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch,
                      const NormEpilogue& epilogue) {
  return finish_norm(at::batch_norm(x, epilogue.weight, epilogue.bias, running.mean, running.variance, from_batch,
                                    running.momentum, running.epsilon, /*cudnn_enabled=*/true),
                     x, epilogue);
}

at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           const NormEpilogue& epilogue) {
  return finish_norm(batch_norm_across_ranks(to_fp32(x), running, batch, epilogue), x, epilogue);
}

at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormEpilogue& epilogue) {
  const at::Tensor input = Scoped<Policy>::current().fp32_norms ? to_fp32(x) : x;
  return finish_norm(
      at::group_norm(input, groups, epilogue.weight.to(input.dtype()), epilogue.bias.to(input.dtype()), kNormEpsilon),
      x, epilogue);
}

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  const int64_t classes = logits.size(1);
  const at::Tensor label = labels.clamp_min(0).unsqueeze(1);
  const at::Tensor scores = logits.detach();
  const at::Tensor own = scores.gather(1, label);
  const at::Tensor beaten = (scores < own) | ((scores == own) & (at::arange(classes, labels.options()) > label));
  return {at::cross_entropy_loss(logits, labels, {}, at::Reduction::Sum, kNoLabel, smoothing),
          (classes - 1 - beaten.sum(1)).masked_fill(labels == kNoLabel, classes)};
}

}  // namespace

void add_layer_kernels(KernelTable& table) {
  table.activate = apply_activation;
  table.scale_channels = scale_channels;
  table.conv2d = conv2d;
  table.conv2d_relu_pool = conv2d_relu_pool;
  table.linear = linear;
  table.adapted_linear = adapted_linear;
  table.max_pool2d = max_pool2d;
  table.global_average_pool = global_average_pool;
  table.batch_norm = batch_norm;
  table.sync_batch_norm = sync_batch_norm;
  table.group_norm = group_norm;
  table.cross_entropy = cross_entropy;
}

const KernelTable& kernels() {
  static const KernelTable kTable = [] {
    KernelTable table{};
    add_layer_kernels(table);
    add_sequence_kernels(table);
    add_padded_kernels(table);
    add_decoder_kernels(table);
    add_optimizer_kernels(table);
    return table;
  }();
  return kTable;
}

}  // namespace stoker::kernels::aten
