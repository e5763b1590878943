#pragma once

#include "stoker/kernels/gpu/cuda/threads.h"

/// The two passes of a cross-entropy over this rank's part of a vocabulary.
namespace stoker::kernels::gpu::cuda {

/// Logits whose rows are padded to whole packs, which also lets cuBLAS use its fastest kernels.
struct Logits {
  Shape shape;  ///< Its columns include the padding, which may hold anything.
  int64_t classes;
  int64_t first_class;  ///< The number of column 0 in the whole vocabulary.
  Buffer products;
  Buffer bias;    ///< [columns], or null. It is added here, so it is never rounded to half precision.
  Buffer labels;  ///< int64 [rows]

  /// Returns a pack of logits, with `padding` in the columns that have no class.
  template <class T, int N>
  Pack<Real<T>, N> read(int64_t row, int64_t column, Real<T> padding) const {
    auto logits = load<T, N>(products, row * shape.columns + column);
    if (bias) {
      const auto own = load<Real<T>, N>(bias, column);
      unrolled<N>([&](int i) { logits[i] += own[i]; });
    }
    if (column + N > classes) unrolled<N>([&](int i) { logits[i] = column + i < classes ? logits[i] : padding; });
    return logits;
  }

  int64_t labelled_column(int64_t row) const { return global_memory<int64_t>(labels)[row] - first_class; }
};

/// Returns the highest of a pack's elements and `highest`.
template <class R, int N>
R highest_of(Pack<R, N> pack, R highest) {
  unrolled<N>([&](int i) { highest = pack[i] > highest ? pack[i] : highest; });
  return highest;
}

/// Writes `summaries` [rows, 5] in one pass: the highest logit, its class, the logarithm of the sum of exponentials,
/// the label's logit or 0, and the sum of the logits. A tie goes to the lower class.
struct SummarizeLogits {
  Logits logits;
  Buffer summaries;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    // The lowest float32 stands in for minus infinity, whose difference from itself would be NaN.
    constexpr R kLowest = -0x1.fffffep127;
    for_each_row(logits.shape, [&](int64_t row) {
      R peak = kLowest;
      int64_t guess = 0;
      R exponentials = 0;  // They are relative to the peak so far.
      R total = 0;
      for_each_column<N>(logits.shape, [&](int64_t column) {
        const auto pack = logits.read<T, N>(row, column, kLowest);
        const R highest = highest_of<R, N>(pack, peak);
        if (highest > peak) {
          exponentials *= std::exp(peak - highest);
          peak = highest;
          unrolled<N>([&](int i) { guess = pack[N - 1 - i] == highest ? column + N - 1 - i : guess; });
        }
        unrolled<N>([&](int i) {
          exponentials += std::exp(pack[i] - peak);
          total += pack[i] > kLowest ? pack[i] : 0;
        });
      });

      const R row_peak = reduce_row(peak, [](R a, R b) { return a > b ? a : b; });
      guess = reduce_row(peak == row_peak ? guess : logits.classes, [](int64_t a, int64_t b) { return a < b ? a : b; });
      exponentials = sum_row(exponentials * std::exp(peak - row_peak));
      total = sum_row(total);
      if (x_axis().thread > 0) return;
      const int64_t label = logits.labelled_column(row);
      R* summary = global_memory<R>(summaries) + 5 * row;
      summary[0] = row_peak;
      summary[1] = static_cast<R>(logits.first_class + guess);
      summary[2] = row_peak + std::log(exponentials);
      summary[3] = label >= 0 && label < logits.classes ? logits.read<T, 1>(row, label, 0)[0] : 0;
      summary[4] = total;
    });
  }
};

/// Writes the gradient of the logits, which is the softmax less the smoothed label, times the row's scale. It also sums
/// the columns, for the bias. `dlogits` may be the logits' own memory.
struct LogitGradient {
  Logits logits;
  Buffer log_sums;  ///< [rows]
  Buffer scales;    ///< [rows]
  double label_share;
  double class_share;  ///< What label smoothing gives to every class.
  Buffer dlogits;
  Buffer partial_sums;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    const auto on_label = static_cast<R>(label_share + class_share);
    const auto off_label = static_cast<R>(class_share);
    sum_columns<R, N, 1>(logits.shape, partial_sums, [&](int64_t column, auto& sums) {
      for_each_row(logits.shape, [&](int64_t row) {
        auto pack = logits.read<T, N>(row, column, 0);
        const R log_sum = global_memory<R>(log_sums)[row];
        const R scale = global_memory<R>(scales)[row];
        const auto label = static_cast<int>(logits.labelled_column(row) - column);
        unrolled<N>([&](int i) {
          pack[i] = (std::exp(pack[i] - log_sum) - (i == label ? on_label : off_label)) * scale;
          sums[0][i] += pack[i];
        });
        store<T>(dlogits, row * logits.shape.columns + column, pack);
      });
    });
  }
};

}  // namespace stoker::kernels::gpu::cuda
