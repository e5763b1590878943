#include "stoker/kernels/cpu/simd/pooling.h"

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

/// Calls `body(offset in x, offset in y)` for each sample.
template <class Body>
void for_each_sample(const at::Tensor& x, const at::Tensor& y, const Body& body) {
  const int64_t x_size = x.numel() / x.size(0);
  const int64_t y_size = y.numel() / y.size(0);
  compute(x.device(), x.size(0), x_size, [&](int64_t sample) { body(sample * x_size, sample * y_size); });
}

class Pool : public Op {
 protected:
  Pool(std::string_view name, const at::Tensor& x)
      : Op(name), options_(x.options()), samples_(x.size(0)), shape_{x.size(1), x.size(2), x.size(3)} {}

  at::Tensor empty_input() const {
    return empty_images({samples_, shape_.channels, shape_.height, shape_.width}, options_);
  }

  const simd::PoolingKernels& simd_ = simd::pooling_kernels();
  at::TensorOptions options_;
  int64_t samples_;
  simd::MapShape shape_;
};

class MaxPool final : public Pool {
 public:
  MaxPool(const at::Tensor& x, Window window) : Pool("max_pool2d", x), window_(window) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor y = empty_images(
        {samples_, shape_.channels, window_.positions(shape_.height), window_.positions(shape_.width)}, options_);
    const at::Tensor choices = empty_images(y.sizes(), options_.dtype(at::kByte));
    for_each_sample(inputs[0], y, [&](int64_t in, int64_t out) {
      simd_.max(numbers(inputs[0], in), shape_, window_, numbers(y, out), choices.data_ptr<uint8_t>() + out);
    });
    saved = {choices};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor dy = channels_last(gradient);
    const at::Tensor dx = empty_input();
    for_each_sample(dx, dy, [&](int64_t in, int64_t out) {
      simd_.max_gradient(numbers(dy, out), saved[0].data_ptr<uint8_t>() + out, shape_, window_, numbers(dx, in));
    });
    return {dx};
  }

 private:
  Window window_;
};

class GlobalAveragePool final : public Pool {
 public:
  explicit GlobalAveragePool(const at::Tensor& x) : Pool("average_pool", x) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override {
    const at::Tensor y = at::empty({samples_, shape_.channels}, options_);
    for_each_sample(inputs[0], y,
                    [&](int64_t in, int64_t out) { simd_.average(numbers(inputs[0], in), shape_, numbers(y, out)); });
    return y;
  }

  /// The gradient is an expanded view, so adding it to another one, as squeeze-and-excitation does, reads little.
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override {
    const at::Tensor share = gradient / (shape_.height * shape_.width);
    return {share.unsqueeze(2).unsqueeze(3).expand({-1, -1, shape_.height, shape_.width})};
  }
};

class ChannelScale final : public Pool {
 public:
  explicit ChannelScale(const at::Tensor& x) : Pool("scale_channels", x) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, scales] = std::tie(inputs[0], inputs[1]);
    const at::Tensor y = empty_input();
    for_each_sample(x, scales, [&](int64_t map, int64_t row) {
      simd_.scale(numbers(x, map), floats(scales, row), shape_, numbers(y, map));
    });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, scales] = std::tie(saved[0], saved[1]);
    const at::Tensor dy = channels_last(gradient);
    const at::Tensor dx = empty_input();
    const at::Tensor dscales = at::empty_like(scales);
    for_each_sample(x, scales, [&](int64_t map, int64_t row) {
      simd_.scale_gradient(numbers(x, map), floats(scales, row), numbers(dy, map), shape_, numbers(dx, map),
                           floats(dscales, row));
    });
    return {dx, dscales};
  }
};

}  // namespace

bool can_max_pool(Window window) {
  // The index of the maximum is stored in a byte, and every window must contain at least one real pixel.
  return window.size * window.size <= 256 && 2 * window.padding <= window.size;
}

at::Tensor max_pool2d(const at::Tensor& x, Window window) {
  return apply(c10::make_intrusive<MaxPool>(x, window), {channels_last(x)});
}

at::Tensor global_average_pool(const at::Tensor& x) {
  return apply(c10::make_intrusive<GlobalAveragePool>(x), {channels_last(x)});
}

at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& scales) {
  return apply(c10::make_intrusive<ChannelScale>(x), {channels_last(x), scales.contiguous()});
}

}  // namespace stoker::kernels::cpu
