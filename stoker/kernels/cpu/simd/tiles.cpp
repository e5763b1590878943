#include "stoker/kernels/cpu/simd/tiles.h"

#include <algorithm>
#include <array>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "stoker/kernels/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "stoker/kernels/cpu/simd/registers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::kernels::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float* pixel(const Tile& tile, int64_t row, int64_t column) {
  return tile.origin + row * tile.row_stride + column * tile.channels * kLanes;
}

void clear_border(const Tile& tile) {
  const int64_t margin = tile.border * tile.channels * kLanes;
  for (int64_t row = -tile.border; row < tile.height + tile.border; ++row) {
    const bool outside = row < 0 || row >= tile.height;
    std::fill_n(pixel(tile, row, -tile.border), outside ? tile.row_stride : margin, 0.0F);
    std::fill_n(pixel(tile, row, tile.width), margin, 0.0F);
  }
}

void load(Samples samples, const Tile& tile) {
  clear_border(tile);
  const int64_t row_size = tile.width * tile.channels;
  for (int64_t row = 0; row < tile.height; ++row) {
    for_each_span(row_size, [&](auto span) HWY_ATTR {
      transpose(span, samples.data + row * row_size, tile.height * row_size, samples.count,
                pixel(tile, row, 0) + span.offset * kLanes, kLanes);
    });
  }
}

void store(const Tile& tile, Samples samples) {
  const int64_t row_size = tile.width * tile.channels;
  for (int64_t row = 0; row < tile.height; ++row) {
    for_each_span(row_size, [&](auto span) HWY_ATTR {
      const float* in = pixel(tile, row, 0) + span.offset * kLanes;
      Square square;
      HWY_UNROLL(16)
      for (size_t i = 0; i < kLanes; ++i) square[i] = i < span.count ? kVector.load(in + i * kLanes) : zeros();
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        if (i < samples.count) span.store(square[i], samples.data + (i * tile.height + row) * row_size);
      }
    });
  }
}

/// Returns the 2×2 square of outputs at (row, column), for the `kBlock` channels that start at `first`.
template <size_t kBlock>
HWY_INLINE std::array<Quad, kBlock> correlate_square(const Tile& in, const Filter& filter, int64_t out_channels,
                                                     int64_t first, int64_t row, int64_t column) {
  std::array<Quad, kBlock> sums;
  HWY_UNROLL(6)
  for (size_t k = 0; k < kBlock; ++k) sums[k].fill(filter.bias == nullptr ? zeros() : splat(filter.bias[first + k]));

  // Skip the taps that lie outside the map for all four outputs. The rest reach at most one pixel into the border.
  const int64_t top = row - filter.padding;
  const int64_t left = column - filter.padding;
  const int64_t first_tap = std::max<int64_t>(0, -1 - left);
  const int64_t run = (std::min(filter.size, in.width - left) - first_tap) * in.channels;
  const int64_t right = in.channels * kLanes;
  for (int64_t r = std::max<int64_t>(0, -1 - top); r < std::min(filter.size, in.height - top); ++r) {
    const float* x = pixel(in, top + r, left + first_tap);
    const float* taps = filter.taps + (r * filter.size + first_tap) * in.channels * out_channels + first;
    for (int64_t j = 0; j < run; ++j, x += kLanes, taps += out_channels) {
      add_outer_product(
          sums, [&](size_t i) HWY_ATTR { return kVector.load(x + i / 2 * in.row_stride + i % 2 * right); },
          [&](size_t k) HWY_ATTR { return splat(taps[k]); });
    }
  }
  return sums;
}

HWY_INLINE void store_pooled(const Quad& quad, float* out, uint8_t* choice_out) {
  Vector best = zeros();  // Starting from zero applies the ReLU.
  Vector choice = splat(kNoChoice);
  HWY_UNROLL(4)
  for (size_t i = 0; i < 4; ++i) {
    const auto wins = is_new_max(quad[i], best);
    best = hn::IfThenElse(wins, quad[i], best);
    choice = hn::IfThenElse(wins, splat(static_cast<float>(i)), choice);
  }
  kVector.store(best, out);
  kVector.store(choice, choice_out);
}

HWY_INLINE void store_square(const Quad& quad, const Tile& out, int64_t row, int64_t column, int64_t channel) {
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 4; ++i) {
    if (row + i / 2 < out.height && column + i % 2 < out.width) {
      kVector.store(quad[i], pixel(out, row + i / 2, column + i % 2) + channel * kLanes);
    }
  }
}

void correlate(const Tile& in, const Filter& filter, const Tile& out, uint8_t* choices) {
  const int64_t scale = choices == nullptr ? 1 : 2;
  for (int64_t row = 0; row < scale * out.height; row += 2) {
    for_each_block(out.channels, [&](auto block, int64_t first) HWY_ATTR {
      for (int64_t column = 0; column < scale * out.width; column += 2) {
        const auto sums = correlate_square<block.value>(in, filter, out.channels, first, row, column);
        HWY_UNROLL(6)
        for (int64_t k = 0; k < int64_t{block.value}; ++k) {
          if (choices == nullptr) {
            store_square(sums[k], out, row, column, first + k);
          } else {
            store_pooled(sums[k], pixel(out, row / 2, column / 2) + (first + k) * kLanes,
                         choices + ((row / 2 * out.width + column / 2) * out.channels + first + k) * kLanes);
          }
        }
      }
    });
  }
}

void unpool(const Tile& pooled, const uint8_t* choices, const Tile& out) {
  clear_border(out);
  for (int64_t row = 0; row < pooled.height; ++row) {
    for (int64_t column = 0; column < pooled.width; ++column) {
      for (int64_t c = 0; c < pooled.channels; ++c, choices += kLanes) {
        const Vector gradient = kVector.load(pixel(pooled, row, column) + c * kLanes);
        const Vector choice = kVector.load(choices);
        const auto share = [&](float i) HWY_ATTR { return hn::IfThenElseZero(hn::Eq(choice, splat(i)), gradient); };
        store_square({share(0), share(1), share(2), share(3)}, out, 2 * row, 2 * column, c);
      }
    }
  }
}

/// Returns the weight gradients for four taps of x, at the given offsets, and `kBlock` channels of dy, summed over the
/// rows [begin_row, end_row).
template <size_t kBlock>
HWY_INLINE std::array<Quad, kBlock> multiply_rows(const Tile& x, const int64_t* offsets, const Tile& dy, int64_t first,
                                                  int64_t begin_row, int64_t end_row) {
  std::array<Quad, kBlock> sums;
  HWY_UNROLL(6)
  for (Quad& quad : sums) quad.fill(zeros());
  for (int64_t row = begin_row; row < end_row; ++row) {
    const float* in = pixel(x, row, 0);
    const float* gradient = pixel(dy, row, 0) + first * kLanes;
    for (int64_t column = 0; column < dy.width; ++column, in += x.channels * kLanes, gradient += dy.channels * kLanes) {
      add_outer_product(
          sums, [&](size_t i) HWY_ATTR { return kVector.load(in + offsets[i]); },
          [&](size_t k) HWY_ATTR { return kVector.load(gradient + k * kLanes); });
    }
  }
  return sums;
}

void add_products(const Tile& x, const Tile& dy, int64_t size, int64_t padding, float* sums) {
  std::vector<int64_t> offsets;
  for (int64_t r = 0; r < size; ++r) {
    for (int64_t j = 0; j < size * x.channels; ++j)
      offsets.push_back(pixel(x, r - padding, -padding) - x.origin + j * kLanes);
  }
  const int64_t taps = std::ssize(offsets);
  offsets.resize(offsets.size() + 3, offsets.back());  // Pads the last group of four.

  // Each band of dy is read once for every four taps, so it should fit in the L1 cache.
  const int64_t band = std::max<int64_t>(1, 64 / dy.width);
  for (int64_t row = 0; row < dy.height; row += band) {
    for_each_block(dy.channels, [&](auto block, int64_t first) HWY_ATTR {
      for (int64_t tap = 0; tap < taps; tap += 4) {
        const auto products =
            multiply_rows<block.value>(x, offsets.data() + tap, dy, first, row, std::min(row + band, dy.height));
        HWY_UNROLL(4)
        for (int64_t i = 0; i < 4; ++i) {
          if (tap + i >= taps) continue;
          float* sum = sums + ((tap + i) * dy.channels + first) * kLanes;
          HWY_UNROLL(6)
          for (size_t k = 0; k < block.value; ++k)
            kVector.store(kVector.load(sum + k * kLanes) + products[k][i], sum + k * kLanes);
        }
      }
    });
  }
}

void add_pixels(const Tile& tile, float* sums) {
  for (int64_t row = 0; row < tile.height; ++row) {
    for (int64_t c = 0; c < tile.channels; ++c) {
      Vector sum = kVector.load(sums + c * kLanes);
      for (int64_t column = 0; column < tile.width; ++column)
        sum += kVector.load(pixel(tile, row, column) + c * kLanes);
      kVector.store(sum, sums + c * kLanes);
    }
  }
}

void sum_lanes(const float* vectors, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] = hn::ReduceSum(Floats(), kVector.load(vectors + i * kLanes));
}

float add_windows(const float* image, std::span<const int64_t> offsets, std::span<const SelectedWindow> selected,
                  float* sums) {
  constexpr int kAtOnce = 10;  // Each offset needs a general-purpose register.
  float total = 0;
  for_each_block<kAtOnce>(std::ssize(offsets), [&](auto block, int64_t first) HWY_ATTR {
    std::array<Vector, block.value> own;
    own.fill(zeros());
    Vector gradients = zeros();
    for (const auto [corner, gradient] : selected) {
      gradients += splat(gradient);
      HWY_UNROLL(10)
      for (size_t i = 0; i < block.value; ++i)
        own[i] = hn::MulAdd(splat(gradient), kVector.load(image + corner + offsets[first + i]), own[i]);
    }
    total = hn::GetLane(gradients);
    HWY_UNROLL(10)
    for (size_t i = 0; i < block.value; ++i)
      kVector.store(kVector.load(sums + (first + i) * kLanes) + own[i], sums + (first + i) * kLanes);
  });
  return total;
}

const TileKernels& table() {
  static constexpr TileKernels kTable{kLanes,       load,       store,     correlate,  unpool,
                                      add_products, add_pixels, sum_lanes, add_windows};
  return kTable;
}

}  // namespace
}  // namespace stoker::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::kernels::simd {

HWY_EXPORT(table);
const TileKernels& tile_kernels() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace stoker::kernels::simd
#endif
