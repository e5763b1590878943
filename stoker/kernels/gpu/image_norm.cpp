// Batch norm and group norm, which never copy half-precision activations to float32.
#include "stoker/kernels/gpu/cuda/batch_norm.h"
#include "stoker/kernels/gpu/launch.h"
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::gpu {
namespace {

/// Returns `images` [N, C, H, W], which may be undefined, as a matrix [N × H × W, C].
at::Tensor pixels_of(const at::Tensor& images) {
  return images.defined() ? dense(images.permute({0, 2, 3, 1})).flatten(0, 2) : images;
}

at::Tensor new_images_like(const at::Tensor& images) {
  return at::empty(images.sizes(), images.options(), at::MemoryFormat::ChannelsLast);
}

/// A batch norm with its residual and its ReLU. With a `batch`, it takes the statistics from the samples of that
/// batch's ranks, in one all-reduce for each pass. The inputs are the images, the gain, the bias and the residual.
class FusedBatchNorm final : public Op {
 public:
  FusedBatchNorm(RunningStatistics running, std::optional<SharedBatch> batch, bool has_relu)
      : Op("batch_norm"), running_(std::move(running)), batch_(std::move(batch)), has_relu_(has_relu) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [images, gain, bias, residual] = std::tie(inputs[0], inputs[1], inputs[2], inputs[3]);
    const at::Tensor x = pixels_of(images);
    const at::Tensor statistics = batch_ ? measure(x, count_pixels(images))
                                         : at::stack({running_.mean, at::rsqrt(running_.variance + running_.epsilon)});
    at::Tensor y = new_images_like(images);
    launch(Grid::elementwise(x),
           cuda::BatchNorm{{shape_of(x), x, statistics, dense(gain), dense(bias)}, pixels_of(residual), has_relu_, y});
    saved = {x, statistics, gain, bias, has_relu_ && residual.defined() ? y : at::Tensor()};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, statistics, y] = std::tie(saved[0], saved[1], saved[4]);
    const at::Tensor gain = dense(saved[2]);
    const at::Tensor bias = dense(saved[3]);
    const cuda::NormedChannels input{shape_of(x), x, statistics, gain, bias};
    const bool recomputes_relu = has_relu_ && !y.defined();

    const at::Tensor dy = pixels_of(gradient);
    const at::Tensor masked = y.defined() ? new_images_like(gradient) : at::Tensor();
    const at::Tensor sums = new_partial_sums(x, 2);
    launch(Grid::for_column_sums(x), cuda::BatchNormSums{input, dy, recomputes_relu, y, masked, sums});
    const GradientSink dgain(saved[2]);
    const GradientSink dbias(saved[3]);
    const at::Tensor totals = gain.new_empty({2 * x.size(1)});
    add_partial_sums(dgain.buffer(), dbias.buffer(), sums, totals);
    if (batch_) batch_->group.all_reduce(totals)->wait();

    const at::Tensor dx = new_images_like(gradient);
    launch(Grid::elementwise(x), cuda::BatchNormGradient{input, y.defined() ? masked : dy, recomputes_relu, totals,
                                                         batch_ ? 1 / count_pixels(gradient) : 0, dx});
    return {dx, dgain.result(), dbias.result(), y.defined() ? masked : gradient};
  }

 private:
  double count_pixels(const at::Tensor& images) const {
    return static_cast<double>(batch_.value_or(SharedBatch()).samples * images.size(2) * images.size(3));
  }

  /// Returns the statistics of the whole batch, which has `count` pixels, and updates the running ones.
  at::Tensor measure(const at::Tensor& x, double count) const {
    const int64_t channels = x.size(1);
    const at::Tensor moments = x.new_empty({2 * channels}, at::kDouble);
    if (x.numel() > 0) {
      const at::Tensor sums = new_partial_sums(x, 2);
      launch(Grid::for_column_sums(x), cuda::ChannelSums{shape_of(x), x, sums});
      launch(Grid::warps(channels, x), cuda::ChannelMoments{shape_of(x), x, partial_sums_in(sums), moments});
    } else {
      moments.zero_();
    }
    if (batch_) batch_->group.all_reduce(moments)->wait();
    at::Tensor statistics = running_.mean.new_empty({2, channels});
    launch(Grid::warps(channels, statistics),
           cuda::ChannelStatistics{channels, moments, count, running_.epsilon, running_.momentum, running_.mean,
                                   running_.variance, statistics});
    return statistics;
  }

  RunningStatistics running_;
  std::optional<SharedBatch> batch_;
  bool has_relu_;
};

at::Tensor fused_batch_norm(const at::Tensor& x, const RunningStatistics& running,
                            const std::optional<SharedBatch>& batch, const NormEpilogue& epilogue) {
  const bool has_relu = epilogue.activation == Activation::kRelu;
  const at::Tensor y = kernels::apply(c10::make_intrusive<FusedBatchNorm>(running, batch, has_relu),
                                      {x, epilogue.weight, epilogue.bias, epilogue.residual});
  return has_relu ? y : activate(y, epilogue.activation);
}

/// CUDA's group norm cannot apply a float32 gain to a half-precision input. A batch norm whose statistics change
/// nothing applies it, together with the residual and the ReLU.
at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormEpilogue& epilogue) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const RunningStatistics identity{at::zeros_like(epilogue.weight), at::full_like(epilogue.weight, 1 - kNormEpsilon)};
  at::Tensor normalized = at::group_norm(x.contiguous(), groups, {}, {}, kNormEpsilon);
  normalized = normalized.contiguous(at::MemoryFormat::ChannelsLast);  // This frees the copy in the other order.
  return fused_batch_norm(normalized, identity, std::nullopt, epilogue);
}

}  // namespace

void add_image_norm_kernels(KernelTable& table) {
  table.group_norm = group_norm;
  table.batch_norm = [](const at::Tensor& x, const RunningStatistics& running, bool from_batch,
                        const NormEpilogue& epilogue) {
    return fused_batch_norm(x, running, from_batch ? std::optional(SharedBatch{{}, x.size(0)}) : std::nullopt,
                            epilogue);
  };
  table.sync_batch_norm = [](const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                             const NormEpilogue& epilogue) { return fused_batch_norm(x, running, batch, epilogue); };
}

}  // namespace stoker::kernels::gpu
