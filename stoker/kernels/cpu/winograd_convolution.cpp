// 3×3 convolutions by Winograd's method; see simd/winograd.h. A thread processes a few dozen tiles at a time, so that
// the transformed points stay in the cache. It applies the input transform, one matrix product over the channels for
// each point, and the output transform.
#include <numeric>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/winograd_filters.h"
#include "stoker/kernels/gradient_sink.h"

namespace stoker::kernels::cpu {
namespace {

using simd::kCacheLine;
using simd::kPoints;
using simd::kTileSide;

constexpr int64_t kTilesAtOnce = 48;

int64_t padded_channels(int64_t channels) {
  const int64_t lanes = simd::winograd_kernels().lanes;
  return ceil_div(channels, lanes) * lanes;
}

/// The 4×4 tiles that cover the output images, numbered in row-major order, one image after another.
class Tiling {
 public:
  explicit Tiling(const at::Tensor& y)
      : across_(ceil_div(y.size(3), kTileSide)),
        per_image_(across_ * ceil_div(y.size(2), kTileSide)),
        count_(y.size(0) * per_image_) {}

  int64_t count() const { return count_; }
  /// Returns how many shares the tiles are worth dividing into, which is at most `threads`.
  int64_t shares(int64_t threads) const { return std::min(threads, ceil_div(count_, kTilesAtOnce / 2)); }

  /// Returns how many tiles to process at a time, chosen so that each share gets the same number of such runs.
  int64_t run_size(int64_t shares) const { return ceil_div(count_, shares * ceil_div(count_, shares * kTilesAtOnce)); }

  /// Calls `body(tiles)` for consecutive runs of up to `kTilesAtOnce` tiles that cover one share.
  template <class Body>
  void for_each_run(int64_t share, int64_t shares, const Body& body) const {
    const Range own{share * count_ / shares, (share + 1) * count_ / shares};
    for (int64_t first = own.begin; first < own.end; first += kTilesAtOnce)
      body(Range{first, std::min(first + kTilesAtOnce, own.end)});
  }

  /// Calls `body(i, patch)` with the patch of `images` under the i-th of these tiles.
  template <class Body>
  void for_each_patch(const at::Tensor& images, Range tiles, int64_t padding, const Body& body) const {
    const simd::Numbers first = numbers(images);
    const int64_t channels = images.size(1);
    const int64_t height = images.size(2);
    const int64_t width = images.size(3);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const simd::Numbers image = first + tile / per_image_ * channels * height * width;
      const int64_t top = tile % per_image_ / across_ * kTileSide - padding;
      const int64_t left = tile % across_ * kTileSide - padding;
      body(tile - tiles.begin, simd::Patch{image, height, width, channels, channels, top, left});
    }
  }

 private:
  int64_t across_;
  int64_t per_image_;
  int64_t count_;
};

/// Scratch memory for transformed tiles, laid out [owner, row, 36 points, channels]. Each thread is one owner.
class PointRows {
 public:
  PointRows(int64_t owners, int64_t rows, int64_t channels, const at::TensorOptions& options)
      : width_(padded_channels(channels)),
        point_stride_(width_ + (width_ % 128 == 0 ? kCacheLine : 0)),
        stride_((kPoints * point_stride_) | kCacheLine),
        rows_(rows),
        storage_(at::empty({owners, rows, stride_}, options.dtype(at::kFloat))),
        data_(floats(storage_)) {}

  int64_t width() const { return width_; }
  int64_t stride() const { return stride_; }
  simd::Points row(int64_t owner, int64_t row) const {
    return {data_ + (owner * rows_ + row) * stride_, point_stride_};
  }
  /// Returns the matrix [row, channel] of one point.
  float* point(int64_t owner, int64_t point) const { return row(owner, 0).data + point * point_stride_; }
  /// Returns the memory of the first `rows` rows of the point after `point`, which is none after the last point, or if
  /// all points stay in the cache.
  simd::Upcoming after(int64_t owner, int64_t point, int64_t rows) const {
    if (stays_in_cache(4 * rows_ * stride_)) return {};
    return simd::Upcoming::of(simd::Strided{this->point(owner, point) + point_stride_, stride_, 1},
                              point + 1 < kPoints ? rows : 0, width_);
  }

 private:
  int64_t width_;
  int64_t point_stride_;  // It is padded where all points would otherwise map to a few cache sets.
  int64_t stride_;
  int64_t rows_;
  at::Tensor storage_;
  float* data_;
};

class WinogradConvolution final : public ConvolutionOp {
 public:
  explicit WinogradConvolution(Window window) : ConvolutionOp(window) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor y = empty_images(output_shape(x, weight), x.options());
    convolve(x, {weight, /*flipped=*/false, arithmetic_with(weight)}, bias, window_.padding, y);
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = channels_last(gradient);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted()) add_weight_gradient(x, dy, dweight.buffer());
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    const at::Tensor dx = wants_gradient(0) ? empty_images(x.sizes(), dy.options()) : at::Tensor();
    if (dx.defined()) convolve(dy, {weight, /*flipped=*/true, arithmetic_with(weight)}, {}, 2 - window_.padding, dx);
    return {dx, dweight.result(), dbias.result()};
  }

 private:
  static Arithmetic arithmetic_with(const at::Tensor& weight) { return arithmetic_for(weight.size(1), weight.size(0)); }

  void convolve(const at::Tensor& x, const WinogradFilters& filters, const at::Tensor& bias, int64_t padding,
                const at::Tensor& y) const {
    const Tiling tiling(y);
    const int64_t shares = tiling.shares(at::get_num_threads());
    const int64_t rows = tiling.run_size(shares);
    const PointRows in(shares, rows, x.size(1), x.options());
    const PointRows out(shares, rows, y.size(1), x.options());
    const float* shift = floats(bias);
    parallel_dynamic(x.device(), shares, ceil_div(tiling.count(), rows), [&](int64_t share, int64_t run) {
      const Range tiles{run * rows, std::min((run + 1) * rows, tiling.count())};
      tiling.for_each_patch(x, tiles, padding,
                            [&](int64_t i, const simd::Patch& patch) { simd_.from_input(patch, in.row(share, i)); });
      for (int64_t point = 0; point < kPoints; ++point) {
        filters.multiply({in.point(share, point), in.stride(), 1}, tiles.size(), point,
                         {out.point(share, point), out.stride()}, in.after(share, point, tiles.size()));
      }
      tiling.for_each_patch(
          y, tiles, 0, [&](int64_t i, const simd::Patch& patch) { simd_.to_output(out.row(share, i), shift, patch); });
    });
  }

  /// Each thread accumulates into its own sums. In a wide layer those would be large, so there the threads first divide
  /// the output channels among themselves.
  void add_weight_gradient(const at::Tensor& x, const at::Tensor& dy, const at::Tensor& dweight) const {
    const Tiling tiling(dy);
    const int64_t threads = at::get_num_threads();
    const int64_t bands = std::gcd(threads, std::max<int64_t>(1, dy.size(1) / 128));
    const int64_t shares = tiling.shares(threads / bands);
    const int64_t band_size = ceil_div(dy.size(1), bands);
    const int64_t rows = std::min(kTilesAtOnce, ceil_div(tiling.count(), shares));
    const PointRows in(bands * shares, rows, x.size(1), x.options());
    const PointRows out(bands * shares, rows, band_size, x.options());
    const PointRows sums(bands * shares, band_size, x.size(1), x.options());
    const Arithmetic arithmetic = arithmetic_with(dweight);
    compute(x.device(), bands * shares, kThreadPerCall, [&](int64_t owner) {
      const int64_t first_output = owner / shares * band_size;
      const int64_t outputs = std::min(band_size, dy.size(1) - first_output);
      bool adds = false;
      tiling.for_each_run(owner % shares, shares, [&](Range tiles) {
        tiling.for_each_patch(x, tiles, window_.padding,
                              [&](int64_t i, const simd::Patch& patch) { simd_.from_input(patch, in.row(owner, i)); });
        tiling.for_each_patch(dy, tiles, 0, [&](int64_t i, simd::Patch band) {
          band.image = band.image + first_output;
          band.channels = outputs;
          simd_.from_output(band, out.row(owner, i));
        });
        for (int64_t point = 0; point < kPoints; ++point) {
          const simd::Result own{sums.point(owner, point), sums.stride()};
          multiply_points({out.point(owner, point), 1, out.stride()}, outputs, tiles.size(),
                          {in.point(owner, point), in.stride(), 1}, in.width(), adds ? own.adding() : own, arithmetic,
                          {in.after(owner, point, tiles.size()), out.after(owner, point, tiles.size())});
        }
        adds = true;
      });
    });
    compute(x.device(), dy.size(1), kPoints * x.size(1), [&](int64_t output) {
      for (int64_t share = 0; share < shares; ++share) {
        simd_.add_to_kernel(sums.row(output / band_size * shares + share, output % band_size), x.size(1),
                            floats(dweight, output * 9 * x.size(1)));
      }
    });
  }

  /// Computes c = a · b for `a` [rows, tiles] and `b` [tiles, width]. In float32, `b` needs no packing.
  void multiply_points(simd::Strided a, int64_t rows, int64_t tiles, simd::Strided b, int64_t width, simd::Result c,
                       Arithmetic arithmetic, const simd::Lookahead& next) const {
    if (arithmetic == Arithmetic::kInt16) {
      thread_local Factor factor;
      factor.use(arithmetic);
      factor.pack(b, tiles, width);
      factor.multiply(a, rows, c, next);
      return;
    }
    for (int64_t part = 0, parts = ceil_div(width, simd_.width); part < parts; ++part) {
      simd_.multiply(a, rows, tiles, b.data + part * simd_.width, b.row_stride, width - part * simd_.width,
                     c.from(0, part * simd_.width), {next[0].share(part, parts), next[1].share(part, parts)});
    }
  }

  const simd::WinogradKernels& simd_ = simd::winograd_kernels();
};

}  // namespace

bool suits_winograd(const at::Tensor& x, const at::Tensor& weight, Window window) {
  if (window.size != 3 || window.stride != 1 || window.padding > 2) return false;
  if (x.element_size() == 2 && has_matrix_instructions()) return false;
  const int64_t height = window.positions(x.size(2));
  const int64_t width = window.positions(x.size(3));
  const bool halves_products =
      2 * kPoints * ceil_div(height, kTileSide) * ceil_div(width, kTileSide) <= 9 * height * width;
  return halves_products && std::min(weight.size(0), weight.size(1)) >= 16;
}

at::Tensor winograd_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return apply(c10::make_intrusive<WinogradConvolution>(window),
               {channels_last(x), channels_last_filters(weight), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
