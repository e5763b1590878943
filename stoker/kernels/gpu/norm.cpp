// Norms whose half-precision activations are never copied to float32. CUDA's kernels compute in float32 in registers.
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels::gpu {
namespace {

/// Adds `gradient` to that of `parameter`, and returns what autograd gets.
at::Tensor add_gradient(const at::Tensor& parameter, const at::Tensor& gradient) {
  const GradientSink sink(parameter);
  if (sink.is_wanted()) sink.buffer().add_(gradient);
  return sink.result();
}

/// Adds the residual and applies the activation, in place. No norm's backward pass reads its output.
at::Tensor finish_in_place(const at::Tensor& y, const NormEpilogue& epilogue) {
  if (epilogue.residual.defined()) y.add_(epilogue.residual);
  return epilogue.activation == Activation::kRelu ? y.relu_() : y;
}

/// A layer norm of half-precision rows with a float32 gain and bias. CUDA's kernel wants one type for all three, so the
/// forward pass applies those two afterwards. The backward pass rounds the gain, as a linear layer does its weight.
class HalfLayerNorm final : public Op {
 public:
  explicit HalfLayerNorm(double epsilon) : Op("layer_norm"), epsilon_(epsilon) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, gain, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    auto [y, mean, inverse_deviation] = at::native_layer_norm(x, {x.size(1)}, {}, {}, epsilon_);
    saved = {x, gain, bias, mean, inverse_deviation};
    return at::addcmul_out(y, bias, y, gain);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved[0];
    const at::Tensor gain = saved[1].to(x.dtype());
    const auto [dx, dgain, dbias] =
        at::native_layer_norm_backward(gradient, x, {x.size(1)}, saved[3], saved[4], gain, gain, {true, true, true});
    return {dx, add_gradient(saved[1], dgain), add_gradient(saved[2], dbias)};
  }

 private:
  double epsilon_;
};

at::Tensor layer_norm(const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout) {
  at::Tensor sum = kernels::dropout(x, dropout);
  if (epilogue.residual.defined()) sum = sum + epilogue.residual;
  if (x.dtype() == epilogue.weight.dtype())
    return at::layer_norm(sum, {x.size(1)}, epilogue.weight, epilogue.bias, epsilon);
  return kernels::apply(c10::make_intrusive<HalfLayerNorm>(epsilon), {sum, epilogue.weight, epilogue.bias});
}

/// CUDA's fused RMSNorm wants its gain in the type of its input.
at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return at::rms_norm(x, {x.size(1)}, cast_parameter(gain, x), epsilon);
}

/// Returns `(x - mean) / sqrt(variance + kNormEpsilon) * gain + bias` for each channel, in the type of `x` [N, C, H,
/// W].
at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& gain, const at::Tensor& bias, const at::Tensor& mean,
                          const at::Tensor& variance) {
  return std::get<0>(at::native_batch_norm(x, gain, bias, mean, variance, /*training=*/false, 0, kNormEpsilon));
}

at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormEpilogue& epilogue) {
  const at::Tensor& gain = epilogue.weight;
  if (x.dtype() == gain.dtype())
    return finish_in_place(at::group_norm(x, groups, gain, epilogue.bias, kNormEpsilon), epilogue);
  // CUDA's group norm cannot apply a float32 gain to a half-precision input, but its batch norm can.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::Tensor normalized = at::group_norm(x.contiguous(), groups, {}, {}, kNormEpsilon);
  return finish_in_place(
      scale_channels(normalized, gain, epilogue.bias, at::zeros_like(gain), at::full_like(gain, 1 - kNormEpsilon)),
      epilogue);
}

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch,
                      const NormEpilogue& epilogue) {
  return finish_in_place(at::batch_norm(x, epilogue.weight, epilogue.bias, running.mean, running.variance, from_batch,
                                        running.momentum, kNormEpsilon, /*cudnn_enabled=*/true),
                         epilogue);
}

/// A batch norm over the samples of several ranks, with one all-reduce in each pass. The inputs are the images, the
/// gain and the bias.
class SyncBatchNorm final : public Op {
 public:
  SyncBatchNorm(RunningStatistics running, SharedBatch batch)
      : Op("sync_batch_norm"), running_(std::move(running)), batch_(std::move(batch)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, gain, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    count_ = static_cast<double>(batch_.samples * x.size(2) * x.size(3));
    // The ranks add up the means of x and x² in float64, where taking the variance from them loses nothing.
    at::Tensor moments = gain.new_zeros({2, x.size(1)}, at::kDouble);
    if (x.numel() > 0) {
      const auto [own_mean, own_variance] = at::batch_norm_update_stats(x, {}, {}, 0);
      const at::Tensor wide_mean = own_mean.to(at::kDouble);
      const double share = static_cast<double>(x.size(0)) / static_cast<double>(batch_.samples);
      moments = at::stack({wide_mean, wide_mean.square() + own_variance}) * share;
    }
    batch_.group.all_reduce(moments.view(-1))->wait();
    const at::Tensor mean = moments[0].to(gain.dtype());
    const at::Tensor variance = (moments[1] - moments[0].square()).clamp_min(0).to(gain.dtype());
    running_.mean.lerp_(mean, running_.momentum);
    running_.variance.lerp_(variance * (count_ / (count_ - 1)), running_.momentum);
    saved = {x, gain, bias, mean, variance};
    return x.numel() == 0 ? at::empty_like(x) : scale_channels(x, gain, bias, mean, variance);
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, gain, bias, mean, variance] = std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const at::Tensor inverse_deviation = at::rsqrt(variance + kNormEpsilon);
    // These are the gradients if the statistics were constants.
    auto [dx, dgain, dbias] = std::tuple(gradient, at::zeros_like(gain), at::zeros_like(gain));
    if (x.numel() > 0) {
      std::tie(dx, dgain, dbias) =
          at::native_batch_norm_backward(gradient, x, gain, mean, variance, mean, inverse_deviation, /*train=*/false,
                                         kNormEpsilon, {true, true, true});
    }
    const at::Tensor sums = at::stack({dgain, dbias});
    batch_.group.all_reduce(sums.view(-1))->wait();
    // The part that passes through the statistics is linear in the normalised input.
    const at::Tensor line = sums * (gain * inverse_deviation / -count_);
    if (x.numel() > 0) dx.add_(scale_channels(x, line[0], line[1], mean, variance));
    return {dx, add_gradient(gain, dgain), add_gradient(bias, dbias)};
  }

 private:
  RunningStatistics running_;
  SharedBatch batch_;
  double count_ = 0;
};

at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           const NormEpilogue& epilogue) {
  return finish_in_place(
      kernels::apply(c10::make_intrusive<SyncBatchNorm>(running, batch), {x, epilogue.weight, epilogue.bias}),
      epilogue);
}

}  // namespace

void add_norm_kernels(KernelTable& table) {
  table.layer_norm = layer_norm;
  table.rms_norm = rms_norm;
  table.group_norm = group_norm;
  table.batch_norm = batch_norm;
  table.sync_batch_norm = sync_batch_norm;
}

}  // namespace stoker::kernels::gpu
