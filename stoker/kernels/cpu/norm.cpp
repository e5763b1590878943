// Batch norm and group norm, fused with their epilogue: a residual addition and an activation function.
//
// Channels-last images are a matrix with one row for each pixel. Both norms divide the rows into segments and the
// columns into groups, and normalise each group of each segment. Batch norm has one segment and one group for each
// channel. Group norm has one segment for each sample. The forward and the backward pass each read the matrix twice:
// once to compute sums and once to write the result.
#include <cmath>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/ops.h"
#include "stoker/kernels/cpu/simd/columns.h"
#include "stoker/kernels/gradient_sink.h"
#include "stoker/kernels/op.h"
#include "stoker/runtime/threads.h"

namespace stoker::kernels::cpu {
namespace {

/// Two sums for each channel of each segment.
struct ChannelSums {
  explicit ChannelSums(int64_t size) : first(static_cast<size_t>(size)), second(first) {}

  std::vector<double> first;
  std::vector<double> second;
};

/// Returns the number of rows in a chunk. The chunks' sums are added on one thread, so a large matrix gets tall chunks.
/// A chunk is summed in float32, which limits its height.
int64_t choose_chunk_rows(int64_t rows, int64_t channels) {
  constexpr int64_t kEnoughChunks = 32;
  const int64_t tall = std::clamp<int64_t>(ceil_div(rows, kEnoughChunks), 32, 512);
  return std::clamp<int64_t>(rows, 1, std::max(tall, 16384 / channels));
}

class Norm final : public Op {
 public:
  Norm(std::string_view name, const at::Tensor& x, int64_t segments, int64_t groups, Activation activation)
      : Op(name),
        device_(x.device()),
        channels_(x.size(1)),
        segments_(segments),
        rows_(x.numel() / channels_ / segments),
        all_rows_(rows_),
        group_size_(channels_ / groups),
        chunk_rows_(choose_chunk_rows(rows_, channels_)),
        chunks_per_segment_(ceil_div(rows_, chunk_rows_)),
        activation_(activation),
        mean_(static_cast<size_t>(segments * channels_)),
        inverse_deviation_(mean_.size()) {}

  void set_running_statistics(const RunningStatistics& running, bool from_batch) {
    running_ = running;
    uses_batch_statistics_ = from_batch;
  }

  void sync_across(const Group& ranks, int64_t all_rows) {
    ranks_ = ranks;
    all_rows_ = all_rows;
  }

  at::Tensor forward(const Tensors& inputs, Tensors& saved) override {
    const auto& [x, weight, bias, residual] = std::tie(inputs[0], inputs[1], inputs[2], inputs[3]);
    uses_batch_statistics_ ? compute_statistics(x) : use_running_statistics();
    const std::vector<float> scale = scale_by(weight);
    const at::Tensor y = empty_images(x.sizes(), x.options());
    for_each_chunk([&](const Chunk& chunk) {
      simd_.normalize(chunk.of(x), {&mean_[chunk.cell], &scale[chunk.cell], floats(bias)},
                      numbers(residual, chunk.offset), activation_, numbers(y, chunk.offset));
    });
    saved = {x, weight, bias, activation_ != Activation::kNone && residual.defined() ? y : at::Tensor()};
    return y;
  }

  Tensors backward(const at::Tensor& gradient, const Tensors& saved) override {
    const auto& [x, weight, bias, y] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const at::Tensor dy = channels_last(gradient);
    const std::vector<float> scale = scale_by(weight);
    const auto upstream = [&](const Chunk& chunk, const at::Tensor& from, Activation activation) {
      return simd::Upstream{activation, numbers(from, chunk.offset), numbers(y, chunk.offset), &scale[chunk.cell],
                            floats(bias)};
    };
    // Let g be the gradient before the activation function, which is also the residual's gradient. This sums g and
    // g · (x - mean). If g needs an exponential, it waits in `dx` for the second pass instead of being computed twice.
    const at::Tensor dx = empty_images(x.sizes(), x.options());
    const bool is_costly =
        activation_ == Activation::kSilu || activation_ == Activation::kGelu || activation_ == Activation::kGeluTanh;
    at::Tensor gated = y.defined() ? empty_images(x.sizes(), x.options()) : at::Tensor();
    if (is_costly && dx.scalar_type() == at::kFloat) gated = dx;
    const ChannelSums sums = sum_chunks([&](const Chunk& chunk, double* first, double* second) {
      simd_.sum_gradients(chunk.of(x), upstream(chunk, dy, activation_), &mean_[chunk.cell], first, second,
                          numbers(gated, chunk.offset));
    });
    const GradientSink dweight(weight);
    const GradientSink dbias(bias);
    if (!device_.is_meta()) add_parameter_gradients(sums, floats(dweight.buffer()), floats(dbias.buffer()));

    const at::Tensor& dsum = gated.defined() ? gated : dy;
    if (!wants_gradient(0) && ranks_.size() == 1) return {{}, dweight.result(), dbias.result(), dsum};

    std::vector<float> slope(mean_.size());
    std::vector<float> shift(mean_.size());
    if (uses_batch_statistics_) differentiate_statistics(all_reduce_sums(sums), scale, slope, shift);
    for_each_chunk([&](const Chunk& chunk) {
      simd_.input_gradient(chunk.of(x), upstream(chunk, dsum, gated.defined() ? Activation::kNone : activation_),
                           {&mean_[chunk.cell], &slope[chunk.cell], &shift[chunk.cell]}, numbers(dx, chunk.offset));
    });
    return {dx, dweight.result(), dbias.result(), dsum};
  }

 private:
  /// Some rows of one segment. Chunks depend only on the shape, so the sums do not depend on the number of threads.
  struct Chunk {
    size_t index;
    size_t cell;  ///< The index of the segment's first channel in the statistics.
    int64_t offset;
    int64_t rows;
    int64_t channels;

    simd::Matrix of(const at::Tensor& x) const { return {numbers(x, offset), rows, channels}; }
  };

  template <class Body>
  void for_each_chunk(const Body& body) const {
    compute(device_, segments_ * chunks_per_segment_, chunk_rows_ * channels_, [&](int64_t index) {
      const int64_t segment = index / chunks_per_segment_;
      const int64_t row = index % chunks_per_segment_ * chunk_rows_;
      body(Chunk{static_cast<size_t>(index), static_cast<size_t>(segment * channels_),
                 (segment * rows_ + row) * channels_, std::min(chunk_rows_, rows_ - row), channels_});
    });
  }

  /// Returns, for each segment, the totals of the two rows of sums that `sum_chunk` writes for each of its chunks.
  template <class SumChunk>
  ChannelSums sum_chunks(const SumChunk& sum_chunk) const {
    const auto channels = static_cast<size_t>(channels_);
    ChannelSums partial(segments_ * chunks_per_segment_ * channels_);
    for_each_chunk([&](const Chunk& chunk) {
      sum_chunk(chunk, &partial.first[chunk.index * channels], &partial.second[chunk.index * channels]);
    });
    if (chunks_per_segment_ == 1) return partial;
    ChannelSums total(segments_ * channels_);
    for (size_t chunk = 0; chunk * channels < partial.first.size(); ++chunk) {
      const size_t cell = chunk / static_cast<size_t>(chunks_per_segment_) * channels;
      for (size_t c = 0; c < channels; ++c) {
        total.first[cell + c] += partial.first[chunk * channels + c];
        total.second[cell + c] += partial.second[chunk * channels + c];
      }
    }
    return total;
  }

  ChannelSums all_reduce_sums(ChannelSums sums) const {
    if (ranks_.size() == 1) return sums;
    const auto start = [&](std::vector<double>& row) {
      return ranks_.all_reduce(at::from_blob(row.data(), {std::ssize(row)}, at::kDouble));
    };
    for (const auto& work : {start(sums.first), start(sums.second)}) work->wait();
    return sums;
  }

  /// Calls `body(begin, end)` for each group of each segment, with the indices of its channels in the statistics.
  template <class Body>
  void for_each_group(const Body& body) const {
    compute(device_, std::ssize(mean_) / group_size_, 8 + group_size_, [&](int64_t group) {
      body(static_cast<size_t>(group * group_size_), static_cast<size_t>((group + 1) * group_size_));
    });
  }

  double values_per_group() const { return static_cast<double>(all_rows_ * group_size_); }

  void compute_statistics(const at::Tensor& x) {
    const ChannelSums sums = all_reduce_sums(sum_chunks(
        [&](const Chunk& chunk, double* sum, double* squares) { simd_.moments(chunk.of(x), sum, squares); }));
    const double count = values_per_group();
    for_each_group([&](size_t begin, size_t end) {
      double mean = 0;
      double square_mean = 0;
      for (size_t i = begin; i < end; ++i) {
        mean += sums.first[i] / count;
        square_mean += sums.second[i] / count;
      }
      const double variance = std::max(square_mean - mean * mean, 0.0);
      set_statistics(begin, end, mean, variance);
      if (running_.mean.defined()) {
        update_average(floats(running_.mean)[begin], mean);
        update_average(floats(running_.variance)[begin], variance * count / (count - 1));
      }
    });
  }

  void use_running_statistics() {
    for_each_group([&](size_t begin, size_t end) {
      set_statistics(begin, end, floats(running_.mean)[begin], floats(running_.variance)[begin]);
    });
  }

  void set_statistics(size_t begin, size_t end, double mean, double variance) {
    std::fill_n(&mean_[begin], end - begin, static_cast<float>(mean));
    std::fill_n(&inverse_deviation_[begin], end - begin,
                static_cast<float>(1 / std::sqrt(variance + running_.epsilon)));
  }

  void update_average(float& average, double value) const {
    average += static_cast<float>(running_.momentum * (value - average));
  }

  std::vector<float> scale_by(const at::Tensor& weight) const {
    std::vector<float> scale = inverse_deviation_;
    if (device_.is_meta()) return scale;
    const float* gain = floats(weight);
    for (float* row = scale.data(); row != scale.data() + scale.size(); row += channels_) {
      for (int64_t c = 0; c < channels_; ++c) row[c] *= gain[c];
    }
    return scale;
  }

  void add_parameter_gradients(const ChannelSums& sums, float* dweight, float* dbias) const {
    const auto channels = static_cast<size_t>(channels_);
    for (size_t cell = 0; cell < mean_.size(); cell += channels) {
      for (size_t c = 0; c < channels; ++c) {
        if (dweight != nullptr) dweight[c] += static_cast<float>(sums.second[cell + c]) * inverse_deviation_[cell + c];
        if (dbias != nullptr) dbias[c] += static_cast<float>(sums.first[cell + c]);
      }
    }
  }

  /// Computes the part of dx that comes through the mean and the variance, in the form `slope · (x - mean) + shift`.
  void differentiate_statistics(const ChannelSums& sums, const std::vector<float>& scale, std::vector<float>& slope,
                                std::vector<float>& shift) const {
    for_each_group([&](size_t begin, size_t end) {
      double through_mean = 0;
      double through_variance = 0;
      for (size_t i = begin; i < end; ++i) {
        through_mean -= scale[i] * sums.first[i];
        through_variance -= scale[i] * sums.second[i];
      }
      const double precision = double{inverse_deviation_[begin]} * inverse_deviation_[begin];
      std::fill_n(&slope[begin], end - begin, static_cast<float>(through_variance * precision / values_per_group()));
      std::fill_n(&shift[begin], end - begin, static_cast<float>(through_mean / values_per_group()));
    });
  }

  const simd::ColumnKernels& simd_ = simd::column_kernels();
  at::Device device_;
  int64_t channels_;
  int64_t segments_;
  int64_t rows_;      // The rows in each segment on this rank.
  int64_t all_rows_;  // The rows in each segment on all ranks together.
  int64_t group_size_;
  int64_t chunk_rows_;
  int64_t chunks_per_segment_;
  Activation activation_;
  bool uses_batch_statistics_ = true;
  RunningStatistics running_;
  Group ranks_;
  std::vector<float> mean_;  // One value for each channel of each segment.
  std::vector<float> inverse_deviation_;
};

at::Tensor normalize(const c10::intrusive_ptr<Norm>& norm, const at::Tensor& x, const NormEpilogue& epilogue) {
  return apply(norm, {channels_last(x), epilogue.weight.contiguous(), epilogue.bias.contiguous(),
                      channels_last(epilogue.residual)});
}

}  // namespace

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch,
                      const NormEpilogue& epilogue) {
  const auto norm = c10::make_intrusive<Norm>("batch_norm", x, 1, x.size(1), epilogue.activation);
  norm->set_running_statistics(running, from_batch);
  return normalize(norm, x, epilogue);
}

at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           const NormEpilogue& epilogue) {
  const auto norm = c10::make_intrusive<Norm>("batch_norm", x, 1, x.size(1), epilogue.activation);
  norm->set_running_statistics(running, /*from_batch=*/true);
  norm->sync_across(batch.group, batch.samples * x.size(2) * x.size(3));
  return normalize(norm, x, epilogue);
}

at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormEpilogue& epilogue) {
  return normalize(c10::make_intrusive<Norm>("group_norm", x, x.size(0), groups, epilogue.activation), x, epilogue);
}

}  // namespace stoker::kernels::cpu
