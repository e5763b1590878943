#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

/// Transposes each filter between [channels, taps] and [taps, channels], several times as fast as ATen's strided copy.
class FilterOrder final : public Op {
 public:
  FilterOrder() : Op("cast") {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor ordered = empty_images(inputs[0].sizes(), inputs[0].options());
    for_each_pair(inputs[0], ordered, [](float own, float& other) { other = own; });
    saved = inputs;
    return ordered;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const GradientSink dweight(saved[0]);
    for_each_pair(dweight.buffer(), channels_last(gradient), [](float& own, float other) { own += other; });
    return {dweight.result()};
  }

 private:
  template <class Body>
  static void for_each_pair(const at::Tensor& weight, const at::Tensor& ordered, const Body& body) {
    const int64_t channels = weight.size(1);
    const int64_t taps = weight.size(2) * weight.size(3);
    compute(weight.device(), weight.size(0), channels * taps, [&](int64_t filter) {
      float* own = floats(weight, filter * channels * taps);
      float* other = floats(ordered, filter * channels * taps);
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t channel = 0; channel < channels; ++channel)
          body(own[channel * taps + tap], other[tap * channels + channel]);
      }
    });
  }
};

}  // namespace

at::Tensor channels_last_filters(const at::Tensor& weight) {
  if (weight.is_contiguous(at::MemoryFormat::ChannelsLast)) return weight;
  return apply(c10::make_intrusive<FilterOrder>(), {weight.contiguous()});
}

}  // namespace stoker::kernels::cpu
