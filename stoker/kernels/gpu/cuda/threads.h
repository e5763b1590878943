#pragma once

#include <cmath>

#include "stoker/kernels/gpu/cuda/intrinsics.h"

/// How the threads of a kernel divide a row-major matrix, and how they add up their results. Every sum has a fixed
/// order, so every kernel is deterministic.
namespace stoker::kernels::gpu::cuda {

struct Shape {
  int64_t rows;
  int64_t columns;
};

/// The type of arithmetic, parameters and statistics that goes with activations of type T.
template <class T>
struct Arithmetic {
  using Type = float;
};
template <>
struct Arithmetic<double> {
  using Type = double;
};
template <class T>
using Real = typename Arithmetic<T>::Type;

/// N adjacent elements, which are loaded and stored 16 bytes at a time.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];  // NOLINT(modernize-avoid-c-arrays)

  T& operator[](int i) { return values[i]; }
  const T& operator[](int i) const { return values[i]; }
};

/// Calls `body(i)` for each i below N, without a loop, so that packs stay in registers.
template <int N, class Body>
void unrolled(const Body& body) {
  if constexpr (N > 1) unrolled<N - 1>(body);
  body(N - 1);
}

template <class T, int N>
Pack<Real<T>, N> load(Buffer buffer, int64_t index) {
  const Pack<T, N> stored = *reinterpret_cast<const Pack<T, N>*>(global_memory<T>(buffer) + index);
  Pack<Real<T>, N> pack;
  unrolled<N>([&](int i) { pack[i] = static_cast<Real<T>>(stored[i]); });
  return pack;
}

template <class T, int N>
Pack<Real<T>, N> load_or_zeros(Buffer buffer, int64_t index) {
  return buffer ? load<T, N>(buffer, index) : Pack<Real<T>, N>{};
}

template <class T, int N>
void store(Buffer buffer, int64_t index, const Pack<Real<T>, N>& pack) {
  Pack<T, N> rounded;
  unrolled<N>([&](int i) { rounded[i] = static_cast<T>(pack[i]); });
  *reinterpret_cast<Pack<T, N>*>(global_memory<T>(buffer) + index) = rounded;
}

/// Calls `body(index)` for this thread's share of the multiples of `size` below `end`.
template <class Body>
void for_each_along(Axis axis, int64_t end, int size, const Body& body) {
  const int64_t step = int64_t{axis.blocks} * axis.threads * size;
  for (int64_t i = (int64_t{axis.block} * axis.threads + axis.thread) * size; i < end; i += step) body(i);
}

/// Calls `body(row)` for this thread's rows.
template <class Body>
void for_each_row(Shape shape, const Body& body) {
  for_each_along(y_axis(), shape.rows, 1, body);
}

/// Calls `body(column)` with the first column of each of this thread's packs.
template <int N, class Body>
void for_each_column(Shape shape, const Body& body) {
  for_each_along(x_axis(), shape.columns, N, body);
}

/// Returns `value` combined over the threads that share a row. The kernel must have a warp for each row.
template <class T, class Combine>
T reduce_row(T value, const Combine& combine) {
  for (int lanes = x_axis().threads / 2; lanes > 0; lanes /= 2) value = combine(value, shuffle_xor(value, lanes));
  return value;
}

template <class T>
T sum_row(T value) {
  return reduce_row(value, [](T a, T b) { return a + b; });
}

/// Makes K sums for each column. `body(column, sums)` adds this thread's rows to `sums[k][i]`. Each block along the y
/// axis then writes the total of its threads to `partial_sums` [blocks, K, columns], unless that is null.
template <class R, int N, int K, class Body>
void sum_columns(Shape shape, Buffer partial_sums, const Body& body) {
  const Axis x = x_axis();
  const Axis y = y_axis();
  auto* own = shared_memory<Pack<Pack<R, N>, K>, kThreadsInABlock>() + y.thread * x.threads + x.thread;
  for_each_along({0, 1, x.block, x.blocks}, shape.columns, x.threads * N, [&](int64_t first) {
    const int64_t column = first + int64_t{x.thread} * N;
    Pack<Pack<R, N>, K> sums{};
    if (column < shape.columns) body(column, sums);
    if (!partial_sums) return;
    for (int half = y.threads / 2; half > 0; half /= 2) {
      if (y.thread >= half && y.thread < 2 * half) *own = sums;
      synchronize_block();
      if (y.thread < half)
        unrolled<K>([&](int k) { unrolled<N>([&](int i) { sums[k][i] += own[int64_t{half} * x.threads][k][i]; }); });
    }
    synchronize_block();
    if (y.thread > 0 || column >= shape.columns) return;
    unrolled<K>([&](int k) { store<R>(partial_sums, (y.block * K + k) * shape.columns + column, sums[k]); });
  });
}

/// What `sum_columns` wrote, or some columns of it.
struct PartialSums {
  Buffer sums;
  int64_t blocks;
  int64_t stride;  ///< The distance between two blocks' sums.

  /// Returns the total of one sum. The kernel must have a warp for each of them.
  template <class R>
  double total(int64_t index) const {
    double sum = 0;
    for_each_along(x_axis(), blocks, 1, [&](int64_t block) { sum += global_memory<R>(sums)[block * stride + index]; });
    return sum_row(sum);
  }
};

/// Finishes one or two sums for each column, and adds them to `first` and `second` [columns], which are gradients. It
/// also writes them to `totals` [count, columns]. Any of the three may be null.
struct AddPartialSums {
  PartialSums partial;
  int64_t count;
  int64_t columns;
  Buffer first;
  Buffer second;
  Buffer totals;

  template <class T, int N>
  void run() const {
    for_each_row({count * columns, 1}, [&](int64_t index) {
      const auto total = static_cast<Real<T>>(partial.total<Real<T>>(index));
      if (x_axis().thread > 0) return;
      if (totals) global_memory<Real<T>>(totals)[index] = total;
      if (index < columns && first) global_memory<Real<T>>(first)[index] += total;
      if (index >= columns && second) global_memory<Real<T>>(second)[index - columns] += total;
    });
  }
};

}  // namespace stoker::kernels::gpu::cuda
