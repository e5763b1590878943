// Our own `multiply` sums each element in an order that depends on the depth alone, so a sentence translates the same
// in any batch. It compiles nothing for a new shape either, and is a little faster than oneDNN's.
#include "stoker/kernels/cpu/products.h"

#include <bit>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/small_products.h"

namespace stoker::kernels::cpu {
namespace {

/// So many rows and columns of `b` are packed at once, and stay in the second-level cache.
constexpr int64_t kPacked = 256;
/// Enough to make up for packing them.
constexpr int64_t kPieceRows = 512;
/// Of a transposed `a`, at once. They fill whole vectors, and whole blocks of registers.
constexpr int64_t kStraightenedRows = 48;
constexpr int64_t kProductsWorthAThread = int64_t{1} << 17;

/// Cuts a result into pieces of nearly one size, which the threads can share evenly.
class Pieces {
 public:
  Pieces(int64_t rows, int64_t columns, int64_t depth)
      : rows_(rows), columns_(columns), down_(ceil_div(rows, kPieceRows)), across_(ceil_div(columns, kPacked)) {
    const int64_t threads = at::get_num_threads();
    const int64_t most = std::min(8 * threads, rows * columns * depth / kProductsWorthAThread);
    while (count() % threads != 0 && count() < most) ++(rows / down_ >= columns / across_ ? down_ : across_);
  }

  int64_t count() const { return down_ * across_; }
  Range rows(int64_t piece) const { return part(rows_, 6, piece % down_, down_); }
  Range columns(int64_t piece) const { return part(columns_, simd::panel_kernels().width, piece / down_, across_); }

 private:
  static Range part(int64_t extent, int64_t grain, int64_t index, int64_t parts) {
    const Range grains = Range{0, ceil_div(extent, grain)}.part(index, parts);
    return {grains.begin * grain, std::min(grains.end * grain, extent)};
  }

  int64_t rows_;
  int64_t columns_;
  int64_t down_;
  int64_t across_;
};

void multiply_piece(simd::Strided a, simd::Strided b, int64_t rows, int64_t depth, int64_t columns, simd::Result c) {
  thread_local Factor factor;
  thread_local Scratch straight;
  for (int64_t k = 0; k < depth; k += kPacked, c = c.adding()) {
    const int64_t some = std::min(kPacked, depth - k);
    factor.pack(b.from(k, 0), some, columns);
    if (a.column_stride == 1) {
      factor.multiply(a.from(0, k), rows, c);
      continue;
    }
    straight.reshape(kStraightenedRows, kPacked + simd::kCacheLine);
    for (int64_t row = 0; row < rows; row += kStraightenedRows) {
      const int64_t few = std::min(kStraightenedRows, rows - row);
      simd::panel_kernels().straighten(a.from(row, k), few, some, straight[0], straight.columns());
      factor.multiply(straight.from(0), few, c.from(row, 0));
    }
  }
}

simd::Strided strided(const at::Tensor& matrix) { return {floats(matrix), matrix.stride(0), matrix.stride(1)}; }

void multiply_in_pieces(const at::Tensor& a, const at::Tensor& b, simd::Result c) {
  const Pieces pieces(a.size(0), b.size(1), a.size(1));
  share_out(a.device(), at::get_num_threads(), pieces.count(), [&](int64_t /*thread*/, int64_t piece) {
    const Range rows = pieces.rows(piece);
    const Range columns = pieces.columns(piece);
    if (rows.empty() || columns.empty()) return;
    multiply_piece(strided(a).from(rows.begin, 0), strided(b).from(0, columns.begin), rows.size(), a.size(1),
                   columns.size(), c.from(rows.begin, columns.begin));
  });
}

/// A small result of long sums, such as the gradient of a convolution's weights, is cut along its depth instead, so
/// that no operand is packed twice. The threads play no part in how. 1 if it is not worth it.
int64_t count_slices(const at::Tensor& a, const at::Tensor& b) {
  const auto slices = static_cast<uint64_t>(std::min<int64_t>(a.size(1) / (4 * kPacked), 32));
  return slices >= 8 && std::max(a.size(0), b.size(1)) <= kPacked ? static_cast<int64_t>(std::bit_floor(slices)) : 1;
}

at::Tensor multiply_in_slices(const at::Tensor& a, const at::Tensor& b, int64_t slices) {
  const at::Tensor products = a.new_empty({slices, a.size(0), b.size(1)});
  share_out(a.device(), at::get_num_threads(), slices, [&](int64_t /*thread*/, int64_t slice) {
    const Range depth = Range{0, a.size(1)}.part(slice, slices);
    multiply_piece(strided(a).from(0, depth.begin), strided(b).from(depth.begin, 0), a.size(0), depth.size(), b.size(1),
                   {floats(products, slice * products.stride(0)), b.size(1)});
  });
  return products.sum(0);
}

}  // namespace

void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  a.scalar_type() == at::kFloat ? multiply_in_pieces(a, b, {floats(out), out.stride(0), floats(bias)})
                                : onednn::matmul(out, a, b, bias, /*accumulate=*/false);
}

void add_product(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b) {
  if (a.scalar_type() != at::kFloat) {
    onednn::matmul(out, a, b, {}, /*accumulate=*/true);
  } else if (const int64_t slices = count_slices(a, b); slices > 1) {
    out.add_(multiply_in_slices(a, b, slices));
  } else {
    multiply_in_pieces(a, b, simd::Result{floats(out), out.stride(0)}.adding());
  }
}

}  // namespace stoker::kernels::cpu
