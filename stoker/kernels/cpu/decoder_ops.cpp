// The tuned CPU kernels for the operations in kernels/decoder_ops.h.
#include <cmath>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/decoder.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

class RmsNormOp final : public Op {
 public:
  explicit RmsNormOp(double epsilon) : Op("rms_norm"), epsilon_(static_cast<float>(epsilon)) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, gain] = std::tie(inputs[0], inputs[1]);
    const at::Tensor y = at::empty_like(x);
    inverse_rms_.resize(static_cast<size_t>(x.size(0)));
    compute(x.device(), x.size(0), x.size(1), [&](int64_t row) {
      inverse_rms_[static_cast<size_t>(row)] =
          simd_.rms_norm(row_of(x, row), floats(gain), x.size(1), epsilon_, row_of(y, row));
    });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, gain] = std::tie(saved[0], saved[1]);
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor dx = at::empty_like(x);
    const GradientSink dgain(gain);
    const at::Tensor partial =
        dgain.is_wanted() ? gain.new_zeros({ceil_div(x.size(0), kChunkRows), x.size(1)}) : at::Tensor();
    for_each_chunk(x, [&](int64_t chunk, Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        simd_.rms_norm_gradient(row_of(x, row), floats(gain), x.size(1), inverse_rms_[static_cast<size_t>(row)],
                                row_of(dy, row), row_of(dx, row), floats(partial, chunk * x.size(1)));
      }
    });
    if (dgain.is_wanted()) dgain.buffer().add_(partial.sum(0));
    return {dx, dgain.result()};
  }

 private:
  const simd::DecoderKernels& simd_ = simd::decoder_kernels();
  float epsilon_;
  std::vector<float> inverse_rms_;
};

/// The gradient of a rotation is the opposite rotation of the output's gradient.
class RotateOp final : public Op {
 public:
  explicit RotateOp(int64_t heads) : Op("rotate"), heads_(heads) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    saved = {inputs[1]};
    return turn(inputs[0], inputs[1], 1);
  }
  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    return {turn(gradient.contiguous(), saved[0], -1)};
  }

 private:
  at::Tensor turn(const at::Tensor& x, const at::Tensor& angles, float direction) const {
    const at::Tensor y = at::empty_like(x);
    const int64_t size = angles.size(1);
    const int64_t turned = heads_ * size;
    const auto rotate_head = simd::decoder_kernels().rotate;
    const auto copy = simd::row_kernels().copy;
    compute(x.device(), x.size(0), x.size(1), [&](int64_t row) {
      const simd::Numbers from = row_of(x, row);
      const simd::Numbers to = row_of(y, row);
      const float* own_angles = floats(angles, row * size);
      for (int64_t first = 0; first < turned; first += size)
        rotate_head(from + first, own_angles, size / 2, direction, to + first);
      copy(from + turned, x.size(1) - turned, to + turned);
    });
    return y;
  }

  int64_t heads_;
};

class SwigluOp final : public Op {
 public:
  SwigluOp() : Op("swiglu") {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& x = inputs[0];
    const at::Tensor y = x.new_empty({x.size(0), x.size(1) / 2});
    compute(x.device(), x.size(0), x.size(1),
            [&](int64_t row) { simd_.swiglu(row_of(x, row), y.size(1), row_of(y, row)); });
    saved = inputs;
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor& x = saved[0];
    const at::Tensor dy = gradient.contiguous();
    const at::Tensor dx = at::empty_like(x);
    compute(x.device(), x.size(0), x.size(1),
            [&](int64_t row) { simd_.swiglu_gradient(row_of(x, row), row_of(dy, row), dy.size(1), row_of(dx, row)); });
    return {dx};
  }

 private:
  const simd::DecoderKernels& simd_ = simd::decoder_kernels();
};

}  // namespace

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& gain, double epsilon) {
  return apply(c10::make_intrusive<RmsNormOp>(epsilon), {x.contiguous(), gain.contiguous()});
}

at::Tensor rotate(const at::Tensor& x, const at::Tensor& angles, int64_t heads) {
  return apply(c10::make_intrusive<RotateOp>(heads), {x.contiguous(), angles.detach().contiguous()});
}

at::Tensor swiglu(const at::Tensor& gates_and_values) {
  return apply(c10::make_intrusive<SwigluOp>(), {gates_and_values.contiguous()});
}

at::Tensor cached_attention(const at::Tensor& queries, const CachedKeys& cached, const Attention& attention) {
  const at::Tensor q = queries.to(at::kFloat).contiguous();
  const at::Tensor buffer = cached.buffer.contiguous();
  const at::Tensor y = queries.new_empty(queries.sizes());
  const int64_t heads = attention.heads;
  const int64_t size = q.size(1) / heads;
  const int64_t width = buffer.size(1);
  const auto starts = cached.starts.accessor<int64_t, 1>();
  const auto ends = cached.ends.accessor<int64_t, 1>();
  compute(q.device(), q.size(0) * heads, kThreadPerCall, [&, &simd = simd::decoder_kernels()](int64_t number) {
    const int64_t sequence = number / heads;
    const int64_t key_head = number % heads / (heads / attention.key_heads());
    simd::Rows rows{numbers(buffer, starts[sequence] * width + key_head * size), ends[sequence] - starts[sequence],
                    size, width};
    std::vector<float> scores(static_cast<size_t>(rows.count));
    simd.dot_products(floats(q, number * size), rows, scores.data());
    simd::row_kernels().softmax(scores.data(), rows.count, 1 / std::sqrt(static_cast<float>(size)));
    rows.first = rows.first + width / 2;
    simd.weighted_sum(scores.data(), rows, numbers(y, number * size));
  });
  return y;
}

}  // namespace stoker::kernels::cpu
