// Convolutions on feature maps of only a few pixels, as in the last stages of a ResNet. There, most taps (kernel
// positions) see only padding, rows are too short for oneDNN's kernels, and reordering the weights costs as much as
// using them. So each connected pair of an input and an output pixel becomes one matrix product over the batch, which
// uses the weights in their existing layout.
#include <numeric>

#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/simd/panels.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/precision.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

/// An input pixel and an output pixel that a tap connects.
struct PixelLink {
  int64_t from;  ///< Pixels are numbered in row-major order.
  int64_t to;
};

/// One position in the kernel, and the pairs of pixels that it connects.
struct KernelTap {
  int64_t number;
  std::vector<PixelLink> links;
};

/// Returns the taps that touch at least one real pixel, and not only padding.
std::vector<KernelTap> taps_inside_image(int64_t height, int64_t width, Window window) {
  const int64_t out_width = window.positions(width);
  std::vector<KernelTap> taps;
  for (int64_t number = 0; number < window.size * window.size; ++number) {
    KernelTap tap{number, {}};
    for (int64_t out = 0; out < window.positions(height) * out_width; ++out) {
      const int64_t row = out / out_width * window.stride - window.padding + number / window.size;
      const int64_t column = out % out_width * window.stride - window.padding + number % window.size;
      if (row >= 0 && row < height && column >= 0 && column < width) tap.links.push_back({row * width + column, out});
    }
    if (!tap.links.empty()) taps.push_back(std::move(tap));
  }
  return taps;
}

/// Views channels-last images or weights as one matrix [first dimension, channels] for each pixel or tap.
struct Slices {
  explicit Slices(const at::Tensor& tensor)
      : data(floats(tensor)), rows(tensor.size(0)), channels(tensor.size(1)), stride(tensor.numel() / rows) {}

  float* at(int64_t pixel, int64_t row, int64_t channel) const {
    return data + row * stride + pixel * channels + channel;
  }

  simd::Result sums_at(int64_t pixel, int64_t row, int64_t channel) const {
    return simd::Result{at(pixel, row, channel), stride}.adding();
  }

  float* data;
  int64_t rows;
  int64_t channels;
  int64_t stride;
};

class TinyMapConvolution final : public ConvolutionOp {
 public:
  TinyMapConvolution(const at::Tensor& x, Window window)
      : ConvolutionOp(window), device_(x.device()), taps_(taps_inside_image(x.size(2), x.size(3), window)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [weight, bias] = std::tie(inputs[1], inputs[2]);
    const at::Tensor x = to_fp32(inputs[0]);
    const at::Tensor y = empty_images(output_shape(x, weight), x.options());
    bias.defined() ? y.copy_(bias.view({-1, 1, 1})) : y.zero_();
    propagate(Slices(x), Slices(weight), Slices(y), /*backward=*/false);
    saved = inputs;
    return y.to(inputs[0].dtype());
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = to_fp32(channels_last(gradient));
    const at::Tensor dx = wants_gradient(0) ? empty_images(x.sizes(), dy.options()).zero_() : at::Tensor();
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dx.defined()) propagate(Slices(dy), Slices(weight), Slices(dx), /*backward=*/true);
    if (dweight.is_wanted()) add_weight_gradient(Slices(to_fp32(x)), Slices(dy), Slices(dweight.buffer()));
    if (dbias.is_wanted()) dbias.buffer().add_(channel_sums(dy));
    return {dx, dweight.result(), dbias.result()};
  }

 private:
  /// A block of a result that one thread computes.
  struct Piece {
    int64_t row;
    int64_t rows;
    int64_t channel;
    int64_t channels;
  };

  /// Calls `body(piece, panel)` in parallel. A piece is one panel wide, and the rows are divided only as far as is
  /// needed to keep all threads busy.
  template <class Body>
  void for_each_piece(const Slices& result, int64_t depth, const Body& body) const {
    if (device_.is_meta()) return;
    const int64_t panels = ceil_div(result.channels, simd_.width);
    const int64_t bands =
        std::min(result.rows, at::get_num_threads() / std::gcd<int64_t>(panels, at::get_num_threads()));
    at::parallel_for(0, panels * bands, 1, [&](int64_t begin, int64_t end) {
      const at::Tensor panel = at::empty({depth, simd_.width}, at::kFloat);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i % bands * result.rows / bands;
        const int64_t channel = i / bands * simd_.width;
        body(Piece{row, (i % bands + 1) * result.rows / bands - row, channel,
                   std::min(simd_.width, result.channels - channel)},
             floats(panel));
      }
    });
  }

  /// For each link, computes out += in · weightᵀ. With `backward`, it follows the links in reverse and computes out +=
  /// in · weight.
  void propagate(const Slices& in, const Slices& weight, const Slices& out, bool backward) const {
    for_each_piece(out, in.channels, [&](const Piece& piece, float* panel) {
      for (const KernelTap& tap : taps_) {
        simd_.pack(backward ? simd::Strided{weight.at(tap.number, 0, piece.channel), weight.stride, 1}
                            : simd::Strided{weight.at(tap.number, piece.channel, 0), 1, weight.stride},
                   in.channels, piece.channels, panel);
        for (const auto& [from, to] : tap.links) {
          simd_.multiply({in.at(backward ? to : from, piece.row, 0), in.stride, 1}, piece.rows, in.channels, panel,
                         piece.channels, out.sums_at(backward ? from : to, piece.row, piece.channel), {});
        }
      }
    });
  }

  /// For each link, computes dweight += dyᵀ · x.
  void add_weight_gradient(const Slices& x, const Slices& dy, const Slices& dweight) const {
    const int64_t pixels = x.stride / x.channels;
    for_each_piece(dweight, pixels * x.rows, [&](const Piece& piece, float* panels) {
      const auto panel = [&](int64_t pixel) { return panels + pixel * x.rows * simd_.width; };
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        simd_.pack({x.at(pixel, 0, piece.channel), x.stride, 1}, x.rows, piece.channels, panel(pixel));
      }
      for (const KernelTap& tap : taps_) {
        for (const auto& [from, to] : tap.links) {
          simd_.multiply({dy.at(to, 0, piece.row), 1, dy.stride}, piece.rows, x.rows, panel(from), piece.channels,
                         dweight.sums_at(tap.number, piece.row, piece.channel), {});
        }
      }
    });
  }

  const simd::PanelKernels& simd_ = simd::panel_kernels();
  at::Device device_;
  std::vector<KernelTap> taps_;
};

}  // namespace

bool has_tiny_maps(const at::Tensor& x, const at::Tensor& weight, Window window) {
  // oneDNN is as fast at 8×8. It is already as fast at 4×4 if it can use bfloat16 instructions, which this kernel
  // cannot.
  const int64_t most_pixels = x.element_size() == 2 && has_bf16_instructions() ? 4 : 16;
  const bool fills_panels = std::min(weight.size(0), weight.size(1)) >= simd::panel_kernels().width;
  return fills_panels && window.positions(x.size(2)) * window.positions(x.size(3)) <= most_pixels;
}

at::Tensor tiny_map_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window) {
  return apply(c10::make_intrusive<TinyMapConvolution>(x, window),
               {channels_last(x), channels_last_filters(weight), contiguous(bias)});
}

}  // namespace stoker::kernels::cpu
