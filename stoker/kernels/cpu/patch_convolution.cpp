// Convolution as a matrix product (im2col), with one row for each patch that the window covers. In channels-last
// images, the patches of a 1×1 window are the pixels themselves. Other patches are copied, a few images at a time.
#include "stoker/base/range.h"
#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/products.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/gradient_sink.h"

namespace stoker::kernels::cpu {
namespace {

/// The maximum number of unfolded values at a time, chosen so that they stay in the last-level cache.
constexpr int64_t kMaxUnfoldedValues = int64_t{1} << 21;

bool is_pointwise(Window window) { return window.size == 1 && window.stride == 1 && window.padding == 0; }

at::Tensor pixel_rows(const at::Tensor& images) { return images.permute({0, 2, 3, 1}).view({-1, images.size(1)}); }
at::Tensor filter_rows(const at::Tensor& weight) { return weight.permute({0, 2, 3, 1}).view({weight.size(0), -1}); }

/// Converts between images and the matrix of their patches. Each line of a patch is contiguous in the image's memory.
class Patches {
 public:
  Patches(const at::Tensor& images, Window window)
      : window_(window),
        channels_(images.size(1)),
        height_(images.size(2)),
        width_(images.size(3)),
        down_(window.positions(height_)),
        across_(window.positions(width_)),
        line_(window.size * channels_) {}

  int64_t images_at_once() const { return std::max<int64_t>(1, kMaxUnfoldedValues / (down_ * across_ * columns())); }

  at::Tensor unfold(const at::Tensor& images) const {
    const at::Tensor patches = images.new_empty({images.size(0) * down_ * across_, columns()}, at::kFloat);
    compute(images.device(), images.size(0) * down_, across_ * columns(), [&](int64_t band) {
      const simd::Numbers from = numbers(images, band / down_ * height_ * width_ * channels_);
      const simd::Numbers to = numbers(patches, band * across_ * columns());
      if (window_.padding > 0) to.clear(across_ * columns());
      for (int64_t line = 0; line < window_.size; ++line) {
        for_each_run(band % down_, line, [&](int64_t in_image, int64_t in_band, int64_t size) {
          simd_.copy(from + in_image, size, to + in_band);
        });
      }
    });
    return patches;
  }

  /// Sets each pixel to the sum of all its occurrences in the patches (col2im).
  void fold(const at::Tensor& patches, const at::Tensor& images) const {
    compute(images.device(), images.size(0) * height_, width_ * channels_, [&](int64_t number) {
      const int64_t image = number / height_;
      const int64_t row = number % height_;
      const simd::Numbers to = numbers(images, image * height_ * width_ * channels_);
      (to + row * width_ * channels_).clear(width_ * channels_);
      for (int64_t line = (row + window_.padding) % window_.stride; line < window_.size; line += window_.stride) {
        const int64_t band = (row + window_.padding - line) / window_.stride;
        if (!Range{0, down_}.contains(band)) continue;
        const simd::Numbers from = numbers(patches, (image * down_ + band) * across_ * columns());
        for_each_run(band, line, [&](int64_t in_image, int64_t in_band, int64_t size) {
          simd_.add(from + in_band, size, to + in_image);
        });
      }
    });
  }

 private:
  int64_t columns() const { return window_.size * line_; }

  /// For one line of every patch in output row `band`, calls `body(image offset, band offset, size)` with the part of
  /// that line that is inside the image.
  template <class Body>
  void for_each_run(int64_t band, int64_t line, const Body& body) const {
    const int64_t row = band * window_.stride - window_.padding + line;
    if (!Range{0, height_}.contains(row)) return;
    for (int64_t patch = 0; patch < across_; ++patch) {
      const int64_t left = patch * window_.stride - window_.padding;
      const Range inside{std::max<int64_t>(left, 0), std::min(left + window_.size, width_)};
      if (inside.begin >= inside.end) continue;
      body((row * width_ + inside.begin) * channels_,
           patch * columns() + line * line_ + (inside.begin - left) * channels_, inside.size() * channels_);
    }
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  Window window_;
  int64_t channels_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
  int64_t line_;
};

class PatchConvolution final : public ConvolutionOp {
 public:
  PatchConvolution(const at::Tensor& x, Window window) : ConvolutionOp(window), patches_(x, window) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(inputs[0], inputs[1], inputs[2]);
    const at::Tensor y = empty_images(output_shape(x, weight), weight.options());
    for_each_part(x, [&](const auto& part_of) {
      multiply(pixel_rows(part_of(y)), rows_of(part_of(x)), filter_rows(weight).t(), bias);
    });
    saved = inputs;
    return y.to(x.dtype());
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = channels_last(gradient).to(at::kFloat);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    const at::Tensor dx = wants_gradient(0) ? empty_images(x.sizes(), dy.options()) : at::Tensor();
    for_each_part(x, [&](const auto& part_of) {
      const at::Tensor drows = pixel_rows(part_of(dy));
      if (dweight.is_wanted()) add_product(filter_rows(dweight.buffer()), drows.t(), rows_of(part_of(x)));
      if (dx.defined()) find_input_gradient(drows, filter_rows(weight), part_of(dx));
    });
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    return {dx, dweight.result(), dbias.result()};
  }

 private:
  /// Calls `body(part_of)` for a few samples at a time. `part_of(images)` returns the slice with those samples.
  template <class Body>
  void for_each_part(const at::Tensor& x, const Body& body) const {
    const int64_t parts = is_pointwise(window_) ? 1 : ceil_div(x.size(0), patches_.images_at_once());
    for (int64_t part = 0; part < parts; ++part) {
      const Range samples = Range{0, x.size(0)}.part(part, parts);
      body([&](const at::Tensor& images) { return images.slice(0, samples.begin, samples.end); });
    }
  }

  at::Tensor rows_of(const at::Tensor& x) const {
    return is_pointwise(window_) ? pixel_rows(x).to(at::kFloat) : patches_.unfold(x);
  }

  void find_input_gradient(const at::Tensor& drows, const at::Tensor& filters, const at::Tensor& dx) const {
    const at::Tensor dpatches =
        is_pointwise(window_) ? pixel_rows(dx) : drows.new_empty({drows.size(0), filters.size(1)});
    multiply(dpatches, drows, filters);
    if (!is_pointwise(window_)) patches_.fold(dpatches, dx);
  }

  Patches patches_;
};

}  // namespace

bool suits_patches(const at::Tensor& x, Window window) {
  // With a stride of 1, or with few channels, copying the patches costs more than Stoker's matrix products save.
  // Patches that do not overlap, as in a vision transformer, copy each pixel at most once.
  const bool is_cheap_to_unfold = window.stride >= window.size || (window.stride > 1 && x.size(1) >= 64);
  return is_cheap_to_unfold && onednn::multipliable_type(x) == at::kFloat;
}

at::Tensor patch_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return apply(c10::make_intrusive<PatchConvolution>(x, window),
               {channels_last(x), channels_last_filters(weight), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
