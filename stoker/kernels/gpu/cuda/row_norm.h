#pragma once

#include "stoker/kernels/gpu/cuda/elementwise.h"

/// Layer norm and RMSNorm. A warp passes over its row several times, and only the first pass misses the cache.
namespace stoker::kernels::gpu::cuda {

/// What the backward pass knows of the forward one.
struct NormedRows {
  Shape shape;
  Buffer input;       ///< What is normalised.
  Buffer statistics;  ///< [rows, 2]: the mean, and the inverse of the standard deviation.
  Buffer gain;
  bool is_centred;  ///< RMSNorm takes the mean to be 0.

  template <class T, int N>
  Pack<Real<T>, N> normalized(int64_t row, int64_t column) const {
    const auto own = load<Real<T>, 2>(statistics, 2 * row);
    auto x = load<T, N>(input, row * shape.columns + column);
    unrolled<N>([&](int i) { x[i] = (x[i] - own[0]) * own[1]; });
    return x;
  }
};

/// Writes `rows.input = dropout(x) + residual` unless `x` is null, and then `y = norm(rows.input) × gain + bias`.
struct RowNorm {
  NormedRows rows;
  Buffer x;
  Masks masks;
  Buffer residual;
  Buffer bias;
  double epsilon;
  Buffer y;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    const Shape shape = rows.shape;
    for_each_row(shape, [&](int64_t row) {
      const int64_t start = row * shape.columns;
      const auto mean_of = [&](const auto& term) {
        R sum = 0;
        for_each_column<N>(shape, [&](int64_t column) {
          const auto input = load<T, N>(rows.input, start + column);
          unrolled<N>([&](int i) { sum += term(input[i]); });
        });
        return sum_row(sum) / static_cast<R>(shape.columns);
      };
      if (x) {
        for_each_column<N>(shape, [&](int64_t column) {
          auto sum = load_or_zeros<T, N>(residual, start + column);
          const auto kept = masks.applied_to(load<T, N>(x, start + column), row, column);
          unrolled<N>([&](int i) { sum[i] += kept[i]; });
          store<T>(rows.input, start + column, sum);
        });
      }
      const R mean = rows.is_centred ? mean_of([](R value) { return value; }) : 0;
      const R variance = mean_of([&](R value) { return (value - mean) * (value - mean); });
      const R inverse_deviation = 1 / std::sqrt(variance + static_cast<R>(epsilon));
      if (x_axis().thread == 0) store<R>(rows.statistics, 2 * row, Pack<R, 2>{mean, inverse_deviation});
      for_each_column<N>(shape, [&](int64_t column) {
        const auto input = load<T, N>(rows.input, start + column);
        const auto gain = load<R, N>(rows.gain, column);
        auto output = load_or_zeros<R, N>(bias, column);
        unrolled<N>([&](int i) { output[i] += (input[i] - mean) * inverse_deviation * gain[i]; });
        store<T>(y, start + column, output);
      });
    });
  }
};

/// Writes the gradient of `rows.input` to `dinput`, and that gradient after dropout to `dx`. Either may be null.
struct RowNormGradient {
  NormedRows rows;
  Buffer dy;
  Masks masks;
  Buffer dinput;
  Buffer dx;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    const Shape shape = rows.shape;
    for_each_row(shape, [&](int64_t row) {
      const auto scaled_gradient = [&](int64_t column) {
        auto gradient = load<T, N>(dy, row * shape.columns + column);
        const auto gain = load<R, N>(rows.gain, column);
        unrolled<N>([&](int i) { gradient[i] *= gain[i]; });
        return gradient;
      };
      R mean = 0;
      R projection = 0;
      for_each_column<N>(shape, [&](int64_t column) {
        const auto gradient = scaled_gradient(column);
        const auto normalized = rows.normalized<T, N>(row, column);
        unrolled<N>([&](int i) {
          mean += gradient[i];
          projection += gradient[i] * normalized[i];
        });
      });
      mean = rows.is_centred ? sum_row(mean) / static_cast<R>(shape.columns) : 0;
      projection = sum_row(projection) / static_cast<R>(shape.columns);
      const R inverse_deviation = global_memory<R>(rows.statistics)[2 * row + 1];
      for_each_column<N>(shape, [&](int64_t column) {
        auto gradient = scaled_gradient(column);
        const auto normalized = rows.normalized<T, N>(row, column);
        unrolled<N>(
            [&](int i) { gradient[i] = (gradient[i] - mean - normalized[i] * projection) * inverse_deviation; });
        if (dinput) store<T>(dinput, row * shape.columns + column, gradient);
        if (dx) store<T>(dx, row * shape.columns + column, masks.applied_to(gradient, row, column));
      });
    });
  }
};

/// Sums the gradients of the gain and the bias.
struct RowNormSums {
  NormedRows rows;
  Buffer dy;
  Buffer partial_sums;

  template <class T, int N>
  void run() const {
    sum_columns<Real<T>, N, 2>(rows.shape, partial_sums, [&](int64_t column, auto& sums) {
      for_each_row(rows.shape, [&](int64_t row) {
        const auto gradient = load<T, N>(dy, row * rows.shape.columns + column);
        const auto normalized = rows.normalized<T, N>(row, column);
        unrolled<N>([&](int i) {
          sums[0][i] += gradient[i] * normalized[i];
          sums[1][i] += gradient[i];
        });
      });
    });
  }
};

}  // namespace stoker::kernels::gpu::cuda
