// Operations that process each row of a matrix independently.
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/sequence_ops.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"

namespace stoker::kernels::cpu {
namespace {

class DropoutOp final : public Op {
 public:
  explicit DropoutOp(const Dropout& dropout) : Op("dropout"), masks_(dropout) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override { return drop(inputs[0]); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override {
    return {drop(gradient.contiguous())};
  }

 private:
  at::Tensor drop(const at::Tensor& x) const {
    const at::Tensor y = at::empty_like(x);
    compute(x.device(), x.size(0), x.size(1), [&, &simd = simd::row_kernels()](int64_t row) {
      simd.drop(row_of(x, row), x.size(1), masks_[row], row_of(y, row));
    });
    return y;
  }

  RowMasks masks_;
};

class Embedding final : public Op {
 public:
  explicit Embedding(const at::Tensor& rows)
      : Op("embedding"), rows_(rows.data_ptr<int64_t>(), rows.data_ptr<int64_t>() + rows.numel()) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const at::Tensor& table = inputs[0];
    const at::Tensor y = table.new_empty({std::ssize(rows_), table.size(1)});
    compute(y.device(), y.size(0), y.size(1),
            [&](int64_t i) { simd_.copy(row_of(table, rows_[static_cast<size_t>(i)]), y.size(1), row_of(y, i)); });
    table_rows_ = table.size(0);
    saved = {table.is_leaf() ? table : at::Tensor()};  // A table that is an activation is not saved.
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const at::Tensor dy = gradient.contiguous();
    const GradientSink sink(saved[0]);
    const at::Tensor dtable = sink.is_wanted() ? sink.buffer() : dy.new_zeros({table_rows_, dy.size(1)});
    // Each thread owns some of the table's rows, so the gradients of a repeated row are added in a fixed order.
    const int64_t parts = at::get_num_threads();
    compute(dy.device(), parts, dy.numel() / parts, [&](int64_t part) {
      for (int64_t i = 0; const int64_t row : rows_) {
        if (row % parts == part) simd_.add(row_of(dy, i), dy.size(1), row_of(dtable, row));
        ++i;
      }
    });
    return {sink.is_wanted() ? sink.result() : dtable};
  }

 private:
  const simd::RowKernels& simd_ = simd::row_kernels();
  std::vector<int64_t> rows_;
  int64_t table_rows_ = 0;
};

class LayerNorm final : public Op {
 public:
  LayerNorm(double epsilon, const Dropout& dropout)
      : Op("layer_norm"), epsilon_(static_cast<float>(epsilon)), masks_(dropout) {}

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias, residual] = std::tie(inputs[0], inputs[1], inputs[2], inputs[3]);
    const at::Tensor y = at::empty_like(x);
    const at::Tensor normalized = at::empty_like(x);
    inverse_deviations_.resize(static_cast<size_t>(x.size(0)));
    for_each_chunk(x, [&](int64_t /*chunk*/, Range rows) {
      std::vector<float> scratch(static_cast<size_t>(x.size(1)));
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        inverse_deviations_[static_cast<size_t>(row)] =
            simd_.layer_norm(describe(normalized, weight, row), row_of(x, row), row_of(residual, row), floats(bias),
                             epsilon_, scratch.data(), row_of(y, row));
      }
    });
    saved = {normalized, weight, bias};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [normalized, weight, bias] = std::tie(saved[0], saved[1], saved[2]);
    const at::Tensor dy = gradient.contiguous();
    const int64_t size = dy.size(1);
    const at::Tensor dsum = at::empty_like(dy);
    const at::Tensor dx = masks_.is_on() ? at::empty_like(dy) : dsum;
    const at::Tensor partial = weight.new_zeros({ceil_div(dy.size(0), kChunkRows), 2, size});
    for_each_chunk(dy, [&](int64_t chunk, Range rows) {
      float* sums = floats(partial, chunk * 2 * size);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        simd_.layer_norm_gradient(describe(normalized, weight, row), row_of(dy, row),
                                  inverse_deviations_[static_cast<size_t>(row)], row_of(dsum, row), sums, sums + size);
        if (masks_.is_on()) simd_.drop(row_of(dsum, row), size, masks_[row], row_of(dx, row));
      }
    });
    const at::Tensor sums = partial.sum(0);
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (dweight.is_wanted()) dweight.buffer().add_(sums[0]);
    if (dbias.is_wanted()) dbias.buffer().add_(sums[1]);
    return {dx, dweight.result(), dbias.result(), dsum};
  }

 private:
  simd::NormRow describe(const at::Tensor& normalized, const at::Tensor& weight, int64_t row) const {
    return {normalized.size(1), floats(weight), masks_[row], row_of(normalized, row)};
  }

  const simd::RowKernels& simd_ = simd::row_kernels();
  float epsilon_;
  RowMasks masks_;
  std::vector<float> inverse_deviations_;
};

}  // namespace

at::Tensor dropout(const at::Tensor& x, const Dropout& dropout) {
  return apply(c10::make_intrusive<DropoutOp>(dropout), {x.contiguous()});
}

at::Tensor embedding(const at::Tensor& table, const at::Tensor& rows) {
  return apply(c10::make_intrusive<Embedding>(rows.contiguous()), {table.contiguous()});
}

at::Tensor layer_norm(const at::Tensor& x, const NormEpilogue& epilogue, double epsilon, const Dropout& dropout) {
  return apply(
      c10::make_intrusive<LayerNorm>(epsilon, dropout),
      {x.contiguous(), epilogue.weight.contiguous(), epilogue.bias.contiguous(), contiguous(epilogue.residual)});
}

}  // namespace stoker::kernels::cpu
