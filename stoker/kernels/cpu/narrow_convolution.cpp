// Convolutions with few channels. oneDNN vectorises over channels, which here would leave most lanes unused, so these
// kernels vectorise over samples instead. The batch is cut into tiles with one sample for each lane.
#include "stoker/base/range.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/pooled_gradient.h"
#include "stoker/kernels/cpu/simd/tiles.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

using simd::Tile;

/// Memory for several tiles of one shape.
class TileArray {
 public:
  struct Shape {
    int64_t channels;
    int64_t height;
    int64_t width;
    int64_t border = 0;
  };

  TileArray(int64_t count, Shape shape, const at::TensorOptions& options)
      : memory_(at::empty({count, shape.height + 2 * shape.border, shape.width + 2 * shape.border, shape.channels,
                           simd::tile_kernels().lanes},
                          options)),
        border_(shape.border) {}

  Tile operator[](int64_t i) const {
    const int64_t corner = i * memory_.stride(0) + border_ * (memory_.stride(1) + memory_.stride(2));
    return {.origin = floats(memory_, corner),
            .height = memory_.size(1) - 2 * border_,
            .width = memory_.size(2) - 2 * border_,
            .channels = memory_.size(3),
            .border = border_,
            .row_stride = memory_.stride(1)};
  }

 private:
  at::Tensor memory_;
  int64_t border_;
};

class NarrowConvolution final : public ConvolutionOp {
 public:
  NarrowConvolution(const at::Tensor& x, int64_t filters, Window window, bool pool)
      : ConvolutionOp(window, pool ? "conv2d_relu_pool" : "conv2d"),
        floats_(x.options().dtype(at::kFloat)),
        pool_(pool),
        samples_(x.size(0)),
        tiles_(ceil_div(samples_, simd_.lanes)),
        parts_(std::min<int64_t>(tiles_, at::get_num_threads())),
        in_{x.size(1), x.size(2), x.size(3), std::max<int64_t>(1, window.padding)},
        out_{filters, window.positions(x.size(2)) / (pool ? 2 : 1), window.positions(x.size(3)) / (pool ? 2 : 1)} {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor taps = weight.permute({2, 3, 1, 0}).contiguous();
    const simd::Filter filter{floats(taps), floats(bias), window_.size, window_.padding};
    const at::Tensor y = empty_images({samples_, out_.channels, out_.height, out_.width}, x.options());
    const at::Tensor choices =
        pool_ ? at::empty({tiles_, y.numel() / samples_ * simd_.lanes}, floats_.dtype(at::kByte)) : at::Tensor();
    const TileArray x_tiles(parts_, in_, floats_);
    const TileArray y_tiles(parts_, out_, floats_);
    parallel_dynamic(floats_.device(), parts_, tiles_, [&](int64_t part, int64_t tile) {
      simd_.load(samples(x, tile), x_tiles[part]);
      simd_.correlate(x_tiles[part], filter, y_tiles[part], choices_of(choices, tile));
      simd_.store(y_tiles[part], samples(y, tile));
    });
    saved = {x, weight, bias, choices};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, choices] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const at::Tensor dy = channels_last(gradient);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted() || dbias.is_wanted()) {
      const FilterGradients sums = pool_ ? gradients_through_pool(x, window_, choices, dy) : filter_gradients(x, dy);
      if (dweight.is_wanted()) dweight.buffer().add_(sums.weight);
      if (dbias.is_wanted()) dbias.buffer().add_(sums.bias);
    }
    return {wants_gradient(0) ? input_gradient(weight, choices, dy) : at::Tensor(), dweight.result(), dbias.result()};
  }

 private:
  /// Returns dx, which is the correlation of dy with the kernel rotated by 180° and its input and output channels
  /// swapped.
  at::Tensor input_gradient(const at::Tensor& weight, const at::Tensor& choices, const at::Tensor& dy) const {
    const at::Tensor dx = empty_images({samples_, in_.channels, in_.height, in_.width}, dy.options());
    const at::Tensor flipped = weight.flip({2, 3}).permute({2, 3, 0, 1}).contiguous();
    const simd::Filter filter{floats(flipped), nullptr, window_.size, window_.size - 1 - window_.padding};
    const int64_t scale = pool_ ? 2 : 1;
    const TileArray dy_tiles(parts_, {out_.channels, scale * out_.height, scale * out_.width, 1}, floats_);
    const TileArray pooled_tiles(pool_ ? parts_ : 0, out_, floats_);
    const TileArray dx_tiles(parts_, in_, floats_);
    parallel_dynamic(floats_.device(), parts_, tiles_, [&](int64_t part, int64_t tile) {
      simd_.load(samples(dy, tile), pool_ ? pooled_tiles[part] : dy_tiles[part]);
      if (pool_) simd_.unpool(pooled_tiles[part], choices_of(choices, tile), dy_tiles[part]);
      simd_.correlate(dy_tiles[part], filter, dx_tiles[part], nullptr);
      simd_.store(dx_tiles[part], samples(dx, tile));
    });
    return dx;
  }

  /// Returns the gradients of the weight and the bias. Each thread sums over a fixed range of tiles.
  FilterGradients filter_gradients(const at::Tensor& x, const at::Tensor& dy) const {
    const TileArray x_tiles(parts_, in_, floats_);
    const TileArray dy_tiles(parts_, out_, floats_);
    // For each thread and lane, there is one row of sums for each tap, and a last row for the bias.
    const int64_t taps = window_.size * window_.size * in_.channels;
    const at::Tensor lane_sums = at::empty({parts_, taps + 1, out_.channels, simd_.lanes}, floats_);
    const at::Tensor sums = at::empty({parts_, taps + 1, out_.channels}, floats_);
    compute(floats_.device(), parts_, kThreadPerCall, [&](int64_t part) {
      float* own_sums = floats(lane_sums, part * lane_sums.stride(0));
      std::fill_n(own_sums, lane_sums.stride(0), 0.0F);
      for (const int64_t tile : Range{0, tiles_}.part(part, parts_).numbers()) {
        simd_.load(samples(x, tile), x_tiles[part]);
        simd_.load(samples(dy, tile), dy_tiles[part]);
        simd_.add_products(x_tiles[part], dy_tiles[part], window_.size, window_.padding, own_sums);
        simd_.add_pixels(dy_tiles[part], own_sums + taps * lane_sums.stride(1));
      }
      simd_.sum_lanes(own_sums, sums.stride(0), floats(sums, part * sums.stride(0)));
    });
    const at::Tensor total = sums.sum(0);
    return {total.narrow(0, 0, taps).view({window_.size, window_.size, in_.channels, -1}).permute({3, 2, 0, 1}),
            total[taps]};
  }

  simd::Samples samples(const at::Tensor& images, int64_t tile) const {
    const int64_t first = tile * simd_.lanes;
    return {numbers(images, first * (images.numel() / samples_)), std::min(simd_.lanes, samples_ - first)};
  }

  static uint8_t* choices_of(const at::Tensor& choices, int64_t tile) {
    return choices.defined() ? choices.data_ptr<uint8_t>() + tile * choices.stride(0) : nullptr;
  }

  const simd::TileKernels& simd_ = simd::tile_kernels();
  at::TensorOptions floats_;  // Tiles are float32, whatever the type of the images.
  bool pool_;
  int64_t samples_;
  int64_t tiles_;
  int64_t parts_;  // The number of threads. Each has its own scratch tiles.
  TileArray::Shape in_;
  TileArray::Shape out_;
};

}  // namespace

bool is_narrow(const at::Tensor& x, const at::Tensor& weight, Window window) {
  const int64_t lanes = simd::tile_kernels().lanes;
  const bool few_channels =
      std::min(weight.size(0), weight.size(1)) < 16 && std::max(weight.size(0), weight.size(1)) <= 32;
  return window.stride == 1 && few_channels && 2 * x.size(0) >= lanes;
}

at::Tensor narrow_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window,
                         bool pool) {
  return apply(c10::make_intrusive<NarrowConvolution>(x, weight.size(0), window, pool),
               {channels_last(x), weight, contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
