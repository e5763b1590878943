// A convolution whose groups are narrower than a vector, down to one channel in a depthwise convolution. A vector holds
// neighbouring channels of one pixel. Each row of an image is first copied between zeros, so the inner loops never
// check for padding.
#include <bit>

#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/simd/depthwise.h"
#include "stoker/kernels/cpu/small_products.h"
#include "stoker/kernels/gradient_sink.h"

namespace stoker::kernels::cpu {
namespace {

int64_t padded_channels_of(const at::Tensor& images) {
  const int64_t lanes = simd::depthwise_kernels().lanes;
  return ceil_div(images.size(1), lanes) * lanes;
}

/// The rows of some images that a window covers at present, as float32 with `margin` pixels of zeros on both sides.
/// A row's own pixels are `spacing` apart, with zeros between them.
class PaddedRows {
 public:
  PaddedRows(const at::Tensor& images, int64_t count, int64_t margin, int64_t spacing)
      : images_(numbers(images)),
        channels_(images.size(1)),
        height_(images.size(2)),
        width_(images.size(3)),
        start_(margin * padded_channels_of(images)),
        step_(spacing * padded_channels_of(images)),
        held_(static_cast<size_t>(count), -1) {
    rows_.reset(count, 2 * start_ + width_ * step_);
  }

  /// Returns the first pixel of a row, or null if the image has no such row.
  const float* at(int64_t sample, int64_t row) {
    if (row < 0 || row >= height_) return nullptr;
    const int64_t number = sample * height_ + row;
    const int64_t slot = number % rows_.rows();
    if (std::exchange(held_[static_cast<size_t>(slot)], number) != number)
      simd_.spread(images_ + number * width_ * channels_, width_, channels_, rows_[slot] + start_, step_);
    return rows_[slot] + start_;
  }

 private:
  const simd::DepthwiseKernels& simd_ = simd::depthwise_kernels();
  simd::Numbers images_;
  int64_t channels_;
  int64_t height_;
  int64_t width_;
  int64_t start_;
  int64_t step_;
  std::vector<int64_t> held_;
  Scratch rows_;
};

class DepthwiseConvolution final : public ConvolutionOp {
 public:
  DepthwiseConvolution(const at::Tensor& x, int64_t group_size, Window window)
      : ConvolutionOp(window),
        channels_(x.size(1)),
        group_size_(group_size),
        padded_(padded_channels_of(x)),
        reach_((window.size - 1) * window.dilation + 1),
        bands_(ceil_div(kMinParts, x.size(0))) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor y = empty_images(output_shape(x, weight), x.options());
    const at::Tensor taps = taps_of(weight, /*is_transposed=*/false);
    const int64_t parts = std::min<int64_t>(x.size(0) * bands_, int64_t{4} * at::get_num_threads());
    parallel_dynamic(x.device(), at::get_num_threads(), parts, [&](int64_t /*thread*/, int64_t part) {
      PaddedRows rows(x, reach_, window_.padding, 1);
      for (const int64_t band : Range{0, x.size(0) * bands_}.part(part, parts).numbers())
        convolve(rows, floats(taps), floats(bias), y, band);
    });
    saved = {x, weight, bias, taps};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved[0];
    const at::Tensor taps = group_size_ == 1 ? saved[3] : taps_of(saved[1], /*is_transposed=*/true);
    const at::Tensor dy = channels_last(gradient);
    const at::Tensor dx = wants_gradient(0) ? empty_images(x.sizes(), x.options()) : at::Tensor();
    const GradientSink dweight(saved[1]);
    const GradientSink dbias(saved[2]);
    // Each part has its own sums, so their number depends only on the shape. Small maps get few parts.
    const auto worthwhile =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(dy.numel() * group_size_ / taps.numel() / 2) | 2));
    const int64_t parts = std::min({x.size(0) * bands_, worthwhile, 2 * kMinParts});
    const at::Tensor dtaps = taps.new_zeros({dweight.is_wanted() ? parts : 0, taps.numel()});
    parallel_dynamic(x.device(), at::get_num_threads(), parts, [&](int64_t /*thread*/, int64_t part) {
      PaddedRows rows(x, reach_, window_.padding, 1);
      PaddedRows drows(dy, reach_, reach_, window_.stride);
      for (const int64_t band : Range{0, x.size(0) * bands_}.part(part, parts).numbers()) {
        if (dweight.is_wanted()) correlate(rows, drows, dy, floats(dtaps, part * taps.numel()), band);
        if (dx.defined()) convolve_back(drows, floats(taps), dx, band);
      }
    });
    if (dweight.is_wanted())
      for_each_weight(dweight.buffer(), dtaps.sum(0), /*is_transposed=*/false,
                      [](float& own, float tap) { own += tap; });
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    return {dx, dweight.result(), dbias.result()};
  }

 private:
  /// The samples of a smaller batch are divided into bands of rows, so that there is work for each thread.
  static constexpr int64_t kMinParts = 16;

  int64_t set_step() const { return window_.size * window_.size * padded_; }

  /// Calls `body(weight, tap)` with each element of a weight and its place among the sets of `simd::Sweep`. In the
  /// transposed sets, which the input's gradient needs, the inputs and the outputs are exchanged.
  template <class Body>
  void for_each_weight(const at::Tensor& weight, const at::Tensor& taps, bool is_transposed, const Body& body) const {
    const int64_t size = window_.size;
    const int64_t filter_step = weight.stride(0);
    const int64_t channel_step = weight.stride(1);
    compute(weight.device(), group_size_ * size * size, channels_, [&](int64_t row) {
      const int64_t set = row / (size * size);
      float* own = floats(weight, row / size % size * weight.stride(2) + row % size * weight.stride(3));
      float* arranged = floats(taps, row * padded_);
      for (int64_t c = 0; c < channels_; ++c) {
        const int64_t input = is_transposed ? c ^ set : c;
        body(own[(input ^ set) * filter_step + (input & (group_size_ - 1)) * channel_step], arranged[c]);
      }
    });
  }

  at::Tensor taps_of(const at::Tensor& weight, bool is_transposed) const {
    const at::Tensor taps = weight.new_zeros({group_size_ * set_step()});
    for_each_weight(weight, taps, is_transposed, [](float own, float& tap) { tap = own; });
    return taps;
  }

  Range rows_of(const at::Tensor& images, int64_t band) const {
    return Range{0, images.size(2)}.part(band % bands_, bands_);
  }
  simd::Numbers row_in(const at::Tensor& images, int64_t band, int64_t row) const {
    return numbers(images, (band / bands_ * images.size(2) + row) * images.size(3) * channels_);
  }
  simd::Sweep sweep_for(const at::Tensor& y) const {
    return {
        y.size(3), window_.stride * padded_, window_.size, window_.dilation * padded_, channels_, padded_, group_size_,
        set_step()};
  }
  /// Returns the input's pixel under the first tap of one `line` of the window, for an output's `row`, or null.
  const float* under(PaddedRows& x, int64_t band, int64_t row, int64_t line) const {
    const float* pixels = x.at(band / bands_, row * window_.stride - window_.padding + line * window_.dilation);
    return pixels == nullptr ? nullptr : pixels - window_.padding * padded_;
  }

  void convolve(PaddedRows& x, const float* taps, const float* bias, const at::Tensor& y, int64_t band) const {
    const simd::Sweep sweep = sweep_for(y);
    std::vector<simd::WindowRow> lines;
    for (const int64_t row : rows_of(y, band).numbers()) {
      lines.clear();
      for (int64_t line = 0; line < window_.size; ++line) {
        if (const float* pixels = under(x, band, row, line))
          lines.push_back({pixels, taps + line * window_.size * padded_});
      }
      simd_.convolve(sweep, lines, bias, row_in(y, band, row));
    }
  }

  /// The input's gradient is a convolution of stride 1 with the mirrored window, over `dy` spread out by the stride.
  void convolve_back(PaddedRows& dy, const float* taps, const at::Tensor& dx, int64_t band) const {
    const simd::Sweep sweep{dx.size(3), padded_, window_.size, -window_.dilation * padded_,
                            channels_,  padded_, group_size_,  set_step()};
    std::vector<simd::WindowRow> lines;
    for (const int64_t row : rows_of(dx, band).numbers()) {
      lines.clear();
      for (int64_t line = 0; line < window_.size; ++line) {
        const int64_t top = row + window_.padding - line * window_.dilation;
        const float* pixels = top % window_.stride == 0 ? dy.at(band / bands_, top / window_.stride) : nullptr;
        if (pixels != nullptr)
          lines.push_back({pixels + window_.padding * padded_, taps + line * window_.size * padded_});
      }
      simd_.convolve(sweep, lines, nullptr, row_in(dx, band, row));
    }
  }

  void correlate(PaddedRows& x, PaddedRows& drows, const at::Tensor& dy, float* dtaps, int64_t band) const {
    const simd::Sweep sweep = sweep_for(dy);
    for (const int64_t row : rows_of(dy, band).numbers()) {
      const float* gradients = drows.at(band / bands_, row);
      for (int64_t line = 0; line < window_.size; ++line) {
        if (const float* pixels = under(x, band, row, line))
          simd_.correlate(sweep, pixels, gradients, sweep.position_step, dtaps + line * window_.size * padded_);
      }
    }
  }

  const simd::DepthwiseKernels& simd_ = simd::depthwise_kernels();
  int64_t channels_;
  int64_t group_size_;
  int64_t padded_;
  int64_t reach_;  // The number of pixels from the window's first tap to its last.
  int64_t bands_;
};

}  // namespace

bool has_narrow_groups(const at::Tensor& x, const at::Tensor& weight) {
  return x.size(1) > weight.size(1) && weight.size(0) == x.size(1) &&
         weight.size(1) < simd::depthwise_kernels().lanes && std::has_single_bit(static_cast<uint64_t>(weight.size(1)));
}

at::Tensor depthwise_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return apply(c10::make_intrusive<DepthwiseConvolution>(x, weight.size(1), window),
               {channels_last(x), weight, contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
