// A 2×2 max-pool passes its gradient to at most one of its four pixels. A filter's gradient is therefore a sum over the
// input windows of only those pixels, which needs less than a quarter of the multiplications.
#include "stoker/kernels/cpu/pooled_gradient.h"

#include <array>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/cpu/simd/tiles.h"
#include "stoker/kernels/cpu/small_products.h"

namespace stoker::kernels::cpu {
namespace {

/// Accumulates the filter gradients of one sample after another, on one thread.
class FilterGradientAccumulator {
 public:
  FilterGradientAccumulator(const at::Tensor& x, Window window, const at::Tensor& dy)
      : x_(x),
        dy_(dy),
        channels_(x.size(1)),
        padding_(window.padding),
        selected_(static_cast<size_t>(dy.size(2) * dy.size(3))) {
    // The extra lanes are there because the last vector of a window may read beyond the end of the row.
    const int64_t row_size = (x.size(3) + 2 * padding_) * channels_ + simd_.lanes;
    image_.reset(x.size(2) + 2 * padding_, row_size);
    for (int64_t row = 0; row < window.size; ++row) {
      for (int64_t first = 0; first < window.size * channels_; first += simd_.lanes)
        vectors_.push_back(row * row_size + first);
    }
  }

  /// Adds one sample's gradients to `sums`, which has one row for each filter: the vectors of a window, followed by the
  /// bias. `choices` points to the sample's lane.
  void add(int64_t sample, const uint8_t* choices, float* sums) {
    pad(sample);
    const int64_t filters = dy_.size(1);
    const int64_t taps = std::ssize(vectors_) * simd_.lanes;
    const simd::Numbers gradients = numbers(dy_, sample * filters * std::ssize(selected_));
    for (int64_t filter = 0; filter < filters; ++filter, sums += taps + 1) {
      const auto selected = find_selected_windows(choices + filter * simd_.lanes, gradients + filter);
      sums[taps] += simd_.add_windows(image_[0], vectors_, selected, sums);
    }
  }

 private:
  void pad(int64_t sample) {
    const int64_t height = x_.size(2);
    const int64_t size = x_.size(3) * channels_;
    const simd::Numbers from = numbers(x_, sample * height * size);
    for (int64_t row = 0; row < height; ++row)
      rows_.copy(from + row * size, size, image_[row + padding_] + padding_ * channels_);
  }

  /// Returns the windows that the pool selected. The loop has no branch, because the choices are unpredictable.
  std::span<const simd::SelectedWindow> find_selected_windows(const uint8_t* choices, simd::Numbers gradients) {
    const auto [filters, height, width] = std::array{dy_.size(1), dy_.size(2), dy_.size(3)};
    const auto [down, right, lanes] = std::array{image_.columns(), channels_, simd_.lanes};
    const std::array<int64_t, simd::kNoChoice + 1> shifts{0, right, down, down + right};
    simd::SelectedWindow* next = selected_.data();
    for (int64_t row = 0, place = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column, place += filters) {
        const uint8_t choice = choices[place * lanes];
        *next = {2 * (row * down + column * right) + shifts[choice], gradients[place]};
        next += choice != simd::kNoChoice ? 1 : 0;
      }
    }
    return {selected_.data(), next};
  }

  const simd::TileKernels& simd_ = simd::tile_kernels();
  const simd::RowKernels& rows_ = simd::row_kernels();
  const at::Tensor& x_;
  const at::Tensor& dy_;
  int64_t channels_;
  int64_t padding_;
  Scratch image_;
  std::vector<int64_t> vectors_;  // The offset of each vector of a window.
  std::vector<simd::SelectedWindow> selected_;
};

}  // namespace

FilterGradients gradients_through_pool(const at::Tensor& x, Window window, const at::Tensor& choices,
                                       const at::Tensor& dy) {
  const int64_t lanes = simd::tile_kernels().lanes;
  const int64_t row_taps = window.size * x.size(1);
  const int64_t row_size = ceil_div(row_taps, lanes) * lanes;
  const at::Tensor sums = x.new_empty({choices.size(0), dy.size(1), window.size * row_size + 1}, at::kFloat);
  parallel_dynamic(x.device(), at::get_num_threads(), sums.size(0), [&](int64_t /*thread*/, int64_t tile) {
    FilterGradientAccumulator accumulator(x, window, dy);
    float* own_sums = floats(sums, tile * sums.stride(0));
    std::fill_n(own_sums, sums.stride(0), 0.0F);
    for (int64_t lane = 0; lane < std::min(lanes, x.size(0) - tile * lanes); ++lane)
      accumulator.add(tile * lanes + lane, choices.data_ptr<uint8_t>() + tile * choices.stride(0) + lane, own_sums);
  });
  const at::Tensor total = sums.sum(0);
  return {total.as_strided({dy.size(1), x.size(1), window.size, window.size}, {total.size(1), 1, row_size, x.size(1)}),
          total.select(1, -1)};
}

}  // namespace stoker::kernels::cpu
