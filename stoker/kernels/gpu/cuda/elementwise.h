#pragma once

#include "stoker/kernels/gpu/cuda/threads.h"
#include "stoker/kernels/row_mask.h"

namespace stoker::kernels::gpu::cuda {

/// The dropout masks of a matrix's rows; see `RowMask`.
struct Masks {
  Buffer keys;  ///< int64 [rows], or null for no dropout.
  int32_t threshold;
  double scale;

  static Masks at_rate(double rate, Buffer keys) { return {keys, RowMask::at_rate(rate).threshold, 1 / (1 - rate)}; }

  template <class R, int N>
  Pack<R, N> applied_to(Pack<R, N> x, int64_t row, int64_t column) const {
    if (!keys) return x;
    const RowMask mask{static_cast<uint32_t>(global_memory<int64_t>(keys)[row]), threshold};
    const auto factor = static_cast<R>(scale);
    unrolled<N>([&](int i) { x[i] *= mask.keeps(column + i) ? factor : 0; });
    return x;
  }
};

/// Writes `y = dropout(x)`, which is also dropout's backward pass.
struct ApplyDropout {
  Shape shape;
  Buffer x;
  Masks masks;
  Buffer y;

  template <class T, int N>
  void run() const {
    for_each_column<N>(shape, [&](int64_t column) {
      for_each_row(shape, [&](int64_t row) {
        const int64_t at = row * shape.columns + column;
        store<T>(y, at, masks.applied_to(load<T, N>(x, at), row, column));
      });
    });
  }
};

/// Turns the gradient `dy` of an activation's output into `dz`, that of its input `z`, and sums the columns of `dz` for
/// the bias. Without an activation, `z` and `dz` are null.
struct ActivationGradient {
  Shape shape;
  Buffer dy;
  Buffer z;
  bool is_gelu;  ///< Otherwise it is ReLU.
  Buffer dz;
  Buffer partial_sums;

  template <class R>
  static R gelu_slope(R x) {
    return R(0.5) * (1 + std::erf(x * R(0.7071067811865476))) + x * R(0.3989422804014327) * std::exp(R(-0.5) * x * x);
  }

  template <class T, int N>
  void run() const {
    sum_columns<Real<T>, N, 1>(shape, partial_sums, [&](int64_t column, auto& sums) {
      for_each_row(shape, [&](int64_t row) {
        const int64_t at = row * shape.columns + column;
        auto gradient = load<T, N>(dy, at);
        if (z) {
          const auto input = load<T, N>(z, at);
          if (is_gelu) unrolled<N>([&](int i) { gradient[i] *= gelu_slope(input[i]); });
          if (!is_gelu) unrolled<N>([&](int i) { gradient[i] = input[i] <= 0 ? 0 : gradient[i]; });
          store<T>(dz, at, gradient);
        }
        unrolled<N>([&](int i) { sums[0][i] += gradient[i]; });
      });
    });
  }
};

/// Applies rotary position embeddings to the first `rotated` columns of `x`. The backward pass turns the other way.
struct Rotate {
  Shape shape;
  Buffer x;
  Buffer angles;  ///< [rows, head_size]: the cosines, and then the sines.
  int head_size;
  int64_t rotated;
  int direction;  ///< 1 or -1.
  Buffer y;

  template <class T, int N>
  void run() const {
    for_each_column<N>(shape, [&](int64_t column) {
      const int half = head_size / 2;
      const int feature = static_cast<int>(column) % head_size;
      const bool is_first = feature < half;
      const auto sign = static_cast<Real<T>>(is_first ? -direction : direction);
      for_each_row(shape, [&](int64_t row) {
        const int64_t at = row * shape.columns + column;
        auto own = load<T, N>(x, at);
        if (column < rotated) {
          const int64_t angle = row * head_size + (is_first ? feature : feature - half);
          const auto cosines = load<Real<T>, N>(angles, angle);
          const auto sines = load<Real<T>, N>(angles, angle + half);
          const auto partner = load<T, N>(x, is_first ? at + half : at - half);
          unrolled<N>([&](int i) { own[i] = own[i] * cosines[i] + sign * partner[i] * sines[i]; });
        }
        store<T>(y, at, own);
      });
    });
  }
};

/// Writes `y = silu(gates) × values` [rows, columns], for the two side by side in `x` [rows, 2 × columns].
struct Swiglu {
  Shape shape;
  Buffer x;
  Buffer y;

  template <class T, int N>
  void run() const {
    for_each_column<N>(shape, [&](int64_t column) {
      for_each_row(shape, [&](int64_t row) {
        const auto gates = load<T, N>(x, 2 * row * shape.columns + column);
        auto values = load<T, N>(x, (2 * row + 1) * shape.columns + column);
        unrolled<N>([&](int i) { values[i] *= gates[i] / (1 + std::exp(-gates[i])); });
        store<T>(y, row * shape.columns + column, values);
      });
    });
  }
};

struct SwigluGradient {
  Shape shape;
  Buffer x;
  Buffer dy;
  Buffer dx;

  template <class T, int N>
  void run() const {
    for_each_column<N>(shape, [&](int64_t column) {
      for_each_row(shape, [&](int64_t row) {
        const int64_t at = 2 * row * shape.columns + column;
        const auto gates = load<T, N>(x, at);
        auto dgates = load<T, N>(x, at + shape.columns);
        auto dvalues = load<T, N>(dy, row * shape.columns + column);
        unrolled<N>([&](int i) {
          const Real<T> sigmoid = 1 / (1 + std::exp(-gates[i]));
          dgates[i] *= dvalues[i] * sigmoid * (1 + gates[i] * (1 - sigmoid));
          dvalues[i] *= gates[i] * sigmoid;
        });
        store<T>(dx, at, dgates);
        store<T>(dx, at + shape.columns, dvalues);
      });
    });
  }
};

}  // namespace stoker::kernels::gpu::cuda
