// A pool passes a gradient back to one pixel of its four at most. So a filter's gradient is a sum over just those
// pixels' windows of the input, which takes under a quarter of the products.
#include "stoker/kernels/cpu/pooled_gradient.h"

#include <array>

#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/simd/rows.h"
#include "stoker/kernels/cpu/simd/tiles.h"
#include "stoker/kernels/cpu/small_products.h"

namespace stoker::kernels::cpu {
namespace {

/// One thread's work on sample after sample.
class Adder {
 public:
  Adder(const at::Tensor& x, Window window, const at::Tensor& dy)
      : x_(x),
        dy_(dy),
        channels_(x.size(1)),
        padding_(window.padding),
        winners_(static_cast<size_t>(dy.size(2) * dy.size(3))) {
    const int64_t row_size = (x.size(3) + 2 * padding_) * channels_ + simd_.lanes;  // A window may read beyond its row.
    image_.reset(x.size(2) + 2 * padding_, row_size);
    for (int64_t row = 0; row < window.size; ++row) {
      for (int64_t first = 0; first < window.size * channels_; first += simd_.lanes)
        vectors_.push_back(row * row_size + first);
    }
  }

  /// `sums` has a row for each filter: the vectors of a window, and then the bias. `choices` starts at the sample's
  /// lane.
  void add(int64_t sample, const uint8_t* choices, float* sums) {
    pad(sample);
    const int64_t filters = dy_.size(1);
    const int64_t taps = std::ssize(vectors_) * simd_.lanes;
    const simd::Numbers gradients = numbers(dy_, sample * filters * std::ssize(winners_));
    for (int64_t filter = 0; filter < filters; ++filter, sums += taps + 1) {
      const auto winners = find_winners(choices + filter * simd_.lanes, gradients + filter);
      sums[taps] += simd_.add_windows(image_[0], vectors_, winners, sums);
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

  /// Without a branch, since no processor could guess the choices.
  std::span<const simd::Winner> find_winners(const uint8_t* choices, simd::Numbers gradients) {
    const auto [filters, height, width] = std::array{dy_.size(1), dy_.size(2), dy_.size(3)};
    const auto [down, right, lanes] = std::array{image_.columns(), channels_, simd_.lanes};
    const std::array<int64_t, simd::kNoChoice + 1> shifts{0, right, down, down + right};
    simd::Winner* next = winners_.data();
    for (int64_t row = 0, place = 0; row < height; ++row) {
      for (int64_t column = 0; column < width; ++column, place += filters) {
        const uint8_t choice = choices[place * lanes];
        *next = {2 * (row * down + column * right) + shifts[choice], gradients[place]};
        next += choice != simd::kNoChoice ? 1 : 0;
      }
    }
    return {winners_.data(), next};
  }

  const simd::TileKernels& simd_ = simd::tile_kernels();
  const simd::RowKernels& rows_ = simd::row_kernels();
  const at::Tensor& x_;
  const at::Tensor& dy_;
  int64_t channels_;
  int64_t padding_;
  Scratch image_;
  std::vector<int64_t> vectors_;  // Where those of a window start.
  std::vector<simd::Winner> winners_;
};

}  // namespace

FilterGradients gradients_through_pool(const at::Tensor& x, Window window, const at::Tensor& choices,
                                       const at::Tensor& dy) {
  const int64_t lanes = simd::tile_kernels().lanes;
  const int64_t row_taps = window.size * x.size(1);
  const int64_t row_size = ceil_div(row_taps, lanes) * lanes;
  const at::Tensor sums = x.new_empty({choices.size(0), dy.size(1), window.size * row_size + 1}, at::kFloat);
  share_out(x.device(), at::get_num_threads(), sums.size(0), [&](int64_t /*thread*/, int64_t tile) {
    Adder adder(x, window, dy);
    float* own_sums = floats(sums, tile * sums.stride(0));
    std::fill_n(own_sums, sums.stride(0), 0.0F);
    for (int64_t lane = 0; lane < std::min(lanes, x.size(0) - tile * lanes); ++lane)
      adder.add(tile * lanes + lane, choices.data_ptr<uint8_t>() + tile * choices.stride(0) + lane, own_sums);
  });
  const at::Tensor total = sums.sum(0);
  return {total.as_strided({dy.size(1), x.size(1), window.size, window.size}, {total.size(1), 1, row_size, x.size(1)}),
          total.select(1, -1)};
}

}  // namespace stoker::kernels::cpu
