// Convolutions on feature maps of only a few pixels, as in the last stages of a ResNet. There, most taps (kernel
// positions) see only padding, rows are too short for oneDNN's kernels, and reordering the weights costs as much as
// using them. So each connected pair of an input and an output pixel becomes one matrix product over the batch, which
// uses the weights in their existing layout.
#include <numeric>

#include "stoker/kernels/cpu/column_sums.h"
#include "stoker/kernels/cpu/convolution_op.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/small_products.h"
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
  /// Calls `body(rows, channels)` in parallel for blocks that cover a result. A block is one panel wide in float32, and
  /// wider in int16, where each block rounds the left operand anew. Rows are divided only to keep all threads busy.
  template <class Body>
  void for_each_block(const Slices& result, Arithmetic arithmetic, const Body& body) const {
    const int64_t threads = at::get_num_threads();
    const int64_t panel = simd::panel_kernels().width;
    const int64_t width = arithmetic == Arithmetic::kInt16
                              ? std::clamp<int64_t>(result.channels / threads / panel * panel, panel, 256)
                              : panel;
    const int64_t across = ceil_div(result.channels, width);
    const int64_t down = std::min(result.rows, threads / std::gcd(across, threads));
    compute(device_, across * down, kThreadPerCall, [&](int64_t block) {
      body(Range{0, result.rows}.part(block % down, down), block_of(block / down, width, result.channels));
    });
  }

  /// For each link, computes out += in · weightᵀ. With `backward`, it follows the links in reverse and computes out +=
  /// in · weight.
  void propagate(const Slices& in, const Slices& weight, const Slices& out, bool backward) const {
    const Arithmetic arithmetic = arithmetic_for(in.channels, out.channels);
    for_each_block(out, arithmetic, [&](Range rows, Range channels) {
      const auto filters = [&](const KernelTap& tap) {
        return backward ? simd::Strided{weight.at(tap.number, 0, channels.begin), weight.stride, 1}
                        : simd::Strided{weight.at(tap.number, channels.begin, 0), 1, weight.stride};
      };
      thread_local Factor factor;
      factor.use(arithmetic);
      for (size_t i = 0; i < taps_.size(); ++i) {
        factor.pack(filters(taps_[i]), in.channels, channels.size());
        const simd::Upcoming next = i + 1 < taps_.size()
                                        ? simd::Upcoming::of(filters(taps_[i + 1]), in.channels, channels.size())
                                        : simd::Upcoming();
        for (int64_t link = 0; const auto& [from, to] : taps_[i].links) {
          factor.multiply({in.at(backward ? to : from, rows.begin, 0), in.stride, 1}, rows.size(),
                          out.sums_at(backward ? from : to, rows.begin, channels.begin),
                          {next.share(link++, std::ssize(taps_[i].links))});
        }
      }
    });
  }

  /// For each link, computes dweight += dyᵀ · x.
  void add_weight_gradient(const Slices& x, const Slices& dy, const Slices& dweight) const {
    const Arithmetic arithmetic = arithmetic_for(x.rows, x.channels);
    for_each_block(dweight, arithmetic, [&](Range rows, Range channels) {
      std::vector<Factor> pixels(static_cast<size_t>(x.stride / x.channels));
      for (int64_t pixel = 0; Factor& factor : pixels) {
        factor.use(arithmetic);
        factor.pack({x.at(pixel++, 0, channels.begin), x.stride, 1}, x.rows, channels.size());
      }
      for (const KernelTap& tap : taps_) {
        for (const auto& [from, to] : tap.links) {
          pixels[static_cast<size_t>(from)].multiply({dy.at(to, 0, rows.begin), 1, dy.stride}, rows.size(),
                                                     dweight.sums_at(tap.number, rows.begin, channels.begin));
        }
      }
    });
  }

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
