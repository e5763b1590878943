#pragma once

#include "stoker/kernels/gpu/cuda/threads.h"

/// Batch norm of channels-last images, which are a matrix with a row for each pixel and a column for each channel.
namespace stoker::kernels::gpu::cuda {

/// Sums d and d² for each channel, where d is a value less the channel's first one. That keeps the variance exact when
/// the mean is large.
struct ChannelSums {
  Shape shape;
  Buffer x;
  Buffer partial_sums;

  template <class T, int N>
  void run() const {
    sum_columns<Real<T>, N, 2>(shape, partial_sums, [&](int64_t column, auto& sums) {
      const auto first = load<T, N>(x, column);
      for_each_row(shape, [&](int64_t row) {
        const auto values = load<T, N>(x, row * shape.columns + column);
        unrolled<N>([&](int i) {
          sums[0][i] += values[i] - first[i];
          sums[1][i] += (values[i] - first[i]) * (values[i] - first[i]);
        });
      });
    });
  }
};

/// Turns the sums of `ChannelSums` into `moments` [2, channels], the sums of x and x² in float64, which ranks can add.
struct ChannelMoments {
  Shape shape;
  Buffer x;
  PartialSums partial;
  Buffer moments;

  template <class T, int N>
  void run() const {
    for_each_row({shape.columns, 1}, [&](int64_t channel) {
      const double sum = partial.total<Real<T>>(channel);
      const double squares = partial.total<Real<T>>(shape.columns + channel);
      if (x_axis().thread > 0) return;
      const double first = load<T, 1>(x, channel)[0];
      const auto count = static_cast<double>(shape.rows);
      global_memory<double>(moments)[channel] = sum + count * first;
      global_memory<double>(moments)[shape.columns + channel] = squares + first * (2 * sum + count * first);
    });
  }
};

/// Turns the `moments` of `count` pixels into `statistics` [2, channels], which are the mean and the inverse of the
/// standard deviation, and updates the running statistics.
struct ChannelStatistics {
  int64_t channels;
  Buffer moments;
  double count;
  double epsilon;
  double momentum;
  Buffer running_mean;
  Buffer running_variance;
  Buffer statistics;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    for_each_row({channels, 1}, [&](int64_t channel) {
      if (x_axis().thread > 0) return;
      const double mean = global_memory<double>(moments)[channel] / count;
      const double difference = global_memory<double>(moments)[channels + channel] / count - mean * mean;
      const double variance = difference < 0 ? 0 : difference;
      global_memory<R>(statistics)[channel] = static_cast<R>(mean);
      global_memory<R>(statistics)[channels + channel] = static_cast<R>(1 / std::sqrt(variance + epsilon));
      const auto update = [&](R& running, double value) { running += static_cast<R>(momentum * (value - running)); };
      update(global_memory<R>(running_mean)[channel], mean);
      update(global_memory<R>(running_variance)[channel], variance * count / (count - 1));
    });
  }
};

/// The input and the parameters of a batch norm.
struct NormedChannels {
  Shape shape;
  Buffer x;
  Buffer statistics;
  Buffer gain;
  Buffer bias;

  /// The function `(x - mean) × scale + bias` of N channels.
  template <class R, int N>
  struct Line {
    Pack<R, N> mean;
    Pack<R, N> scale;
    Pack<R, N> bias;

    R operator()(const Pack<R, N>& values, int i) const { return (values[i] - mean[i]) * scale[i] + bias[i]; }
  };

  template <class R, int N>
  Pack<R, N> inverse_deviation(int64_t column) const {
    return load<R, N>(statistics, shape.columns + column);
  }

  template <class R, int N>
  Line<R, N> line(int64_t column) const {
    auto scale = inverse_deviation<R, N>(column);
    const auto own_gain = load<R, N>(gain, column);
    unrolled<N>([&](int i) { scale[i] *= own_gain[i]; });
    return {load<R, N>(statistics, column), scale, load<R, N>(bias, column)};
  }
};

/// Writes `y = norm(x) × gain + bias + residual`, with or without ReLU.
struct BatchNorm {
  NormedChannels input;
  Buffer residual;
  bool has_relu;
  Buffer y;

  template <class T, int N>
  void run() const {
    for_each_column<N>(input.shape, [&](int64_t column) {
      const auto line = input.line<Real<T>, N>(column);
      for_each_row(input.shape, [&](int64_t row) {
        const int64_t at = row * input.shape.columns + column;
        const auto x = load<T, N>(input.x, at);
        auto output = load_or_zeros<T, N>(residual, at);
        unrolled<N>([&](int i) {
          output[i] += line(x, i);
          if (has_relu && output[i] < 0) output[i] = 0;
        });
        store<T>(y, at, output);
      });
    });
  }
};

/// Sums the gradients of the gain and the bias. After a residual, ReLU's mask comes from the output `y`, and the masked
/// gradient is written to `dresidual`. Without one, those two are null, and `recomputes_relu` takes the mask from `x`.
struct BatchNormSums {
  NormedChannels input;
  Buffer dy;
  bool recomputes_relu;
  Buffer y;
  Buffer dresidual;
  Buffer partial_sums;

  template <class T, int N>
  void run() const {
    sum_columns<Real<T>, N, 2>(input.shape, partial_sums, [&](int64_t column, auto& sums) {
      const auto line = input.line<Real<T>, N>(column);
      for_each_row(input.shape, [&](int64_t row) {
        const int64_t at = row * input.shape.columns + column;
        const auto x = load<T, N>(input.x, at);
        auto gradient = load<T, N>(dy, at);
        if (y) {
          const auto output = load<T, N>(y, at);
          unrolled<N>([&](int i) { gradient[i] = output[i] <= 0 ? 0 : gradient[i]; });
          store<T>(dresidual, at, gradient);
        }
        unrolled<N>([&](int i) {
          if (recomputes_relu && line(x, i) <= 0) gradient[i] = 0;
          sums[0][i] += gradient[i] * (x[i] - line.mean[i]);
          sums[1][i] += gradient[i];
        });
      });
      const auto inverse_deviation = input.inverse_deviation<Real<T>, N>(column);
      unrolled<N>([&](int i) { sums[0][i] *= inverse_deviation[i]; });
    });
  }
};

/// Writes `dx`, given the `totals` [2, channels] of `BatchNormSums`. `share` is a pixel's share in the statistics,
/// which is 0 for the running ones.
struct BatchNormGradient {
  NormedChannels input;
  Buffer dy;
  bool recomputes_relu;
  Buffer totals;
  double share;
  Buffer dx;

  template <class T, int N>
  void run() const {
    using R = Real<T>;
    for_each_column<N>(input.shape, [&](int64_t column) {
      const auto line = input.line<R, N>(column);
      const auto inverse_deviation = input.inverse_deviation<R, N>(column);
      auto slope = load<R, N>(totals, column);
      auto offset = load<R, N>(totals, input.shape.columns + column);
      unrolled<N>([&](int i) {
        slope[i] *= static_cast<R>(share) * inverse_deviation[i];
        offset[i] *= static_cast<R>(share);
      });
      for_each_row(input.shape, [&](int64_t row) {
        const int64_t at = row * input.shape.columns + column;
        const auto x = load<T, N>(input.x, at);
        auto gradient = load<T, N>(dy, at);
        unrolled<N>([&](int i) {
          if (recomputes_relu && line(x, i) <= 0) gradient[i] = 0;
          gradient[i] = (gradient[i] - offset[i] - (x[i] - line.mean[i]) * slope[i]) * line.scale[i];
        });
        store<T>(dx, at, gradient);
      });
    });
  }
};

}  // namespace stoker::kernels::gpu::cuda
