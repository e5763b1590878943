// The float32 `multiply` sums each element in an order that depends only on the depth (the inner dimension), so a
// sentence gets the same translation in any batch. It also needs no compilation for a new shape, and is slightly faster
// than oneDNN's.
#include "stoker/kernels/cpu/products.h"

#include <bit>

#include "stoker/base/range.h"
#include "stoker/kernels/cpu/memory.h"
#include "stoker/kernels/cpu/onednn.h"
#include "stoker/kernels/cpu/simd/decoder.h"
#include "stoker/kernels/cpu/small_products.h"
#include "stoker/kernels/policy.h"

namespace stoker::kernels::cpu {
namespace {

/// This many rows and columns of `b` are packed at a time, so that they stay in the L2 cache. In int16, twice the
/// columns fit.
constexpr int64_t kPacked = simd::kInt16Block;
/// The number of result rows in a work item that packs `b` for itself, which is enough to amortise that.
constexpr int64_t kPieceRows = 512;
/// A thread keeps its packed columns of `b` for its next work item, if they take at most this many bytes. Packing then
/// needs no amortising, so work items are smaller, and the threads finish closer together.
constexpr int64_t kMostKeptBytes = int64_t{1} << 20;
constexpr int64_t kPieceRowsIfKept = 192;
/// The number of rows of `a` that are multiplied at a time. It is a multiple of both the vector width and the height of
/// a register block.
constexpr int64_t kStripRows = 48;
/// Up to this many rows, converting a packed matrix again for each few rows is faster than storing it as float32.
constexpr int64_t kRowsWithoutWidening = 96;
constexpr int64_t kMinProductsPerThread = int64_t{1} << 17;

/// Divides a result into blocks of nearly equal size, in a number that the threads can share evenly.
class ResultBlocks {
 public:
  ResultBlocks(int64_t rows, int64_t columns, int64_t depth, Arithmetic arithmetic)
      : rows_(rows),
        columns_(columns),
        down_(ceil_div(rows, kPieceRows)),
        across_(ceil_div(columns, 4 * kPacked / value_bytes(arithmetic))) {
    const int64_t threads = at::get_num_threads();
    const int64_t most = std::min(8 * threads, rows * columns * depth / kMinProductsPerThread);
    while (count() % threads != 0 && count() < most) ++(rows / down_ >= columns / across_ ? down_ : across_);
    const int64_t panel = simd::panel_kernels().width;
    const int64_t packed_columns = ceil_div(columns, std::max<int64_t>(1, across_) * panel) * panel;
    keeps_packed_ = rows > kPieceRowsIfKept && depth * packed_columns * value_bytes(arithmetic) <= kMostKeptBytes;
    if (keeps_packed_) down_ *= ceil_div(rows, down_ * kPieceRowsIfKept);
  }

  /// Whether a thread packs its columns of `b` only once for all the blocks that have those columns.
  bool keeps_packed() const { return keeps_packed_; }

  int64_t count() const { return down_ * across_; }
  Range rows(int64_t piece) const { return part(rows_, 6, piece % down_, down_); }
  Range columns(int64_t piece) const { return part(columns_, simd::panel_kernels().width, piece / down_, across_); }

 private:
  static int64_t value_bytes(Arithmetic arithmetic) { return arithmetic == Arithmetic::kInt16 ? 2 : 4; }
  static Range part(int64_t extent, int64_t grain, int64_t index, int64_t parts) {
    const Range grains = Range{0, ceil_div(extent, grain)}.part(index, parts);
    return {grains.begin * grain, std::min(grains.end * grain, extent)};
  }

  int64_t rows_;
  int64_t columns_;
  int64_t down_;
  int64_t across_;
  bool keeps_packed_ = false;
};

struct PackingBuffers {
  std::vector<Factor> factors;  ///< One for each block of the depth, if they are kept.
  Scratch row_major;
};

PackingBuffers& packing_buffers() {
  thread_local PackingBuffers buffers;
  return buffers;
}

template <class View>
simd::Upcoming memory_of(View matrix, int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0) return {};
  if constexpr (std::same_as<View, PackedView>) {
    return matrix.memory(rows, columns);
  } else {
    return simd::Upcoming::of(matrix, rows, columns);
  }
}

/// What a block of the result does with its packed columns of `b`.
enum class Packing : uint8_t { kDiscard, kKeep, kReuse };

/// Computes a block of the result on this thread. For each block of the depth, it packs `b`, and then multiplies strips
/// of `a` by it. Meanwhile it prefetches the next strip, and the next block of `b`. `rows_below` is the number
/// of rows of `a` that follow, with which the thread will probably continue.
template <class View>
void multiply_piece(simd::Strided a, View b, int64_t rows, int64_t depth, int64_t columns, simd::Result c,
                    Arithmetic arithmetic, Packing packing = Packing::kDiscard, int64_t rows_below = 0) {
  auto& [factors, row_major] = packing_buffers();
  const auto factor_number = [&](int64_t k) {
    return static_cast<size_t>(packing == Packing::kDiscard ? 0 : k / kPacked);
  };
  factors.resize(std::max(factors.size(), factor_number(depth) + 1));
  const bool transposes = a.column_stride != 1 && arithmetic == Arithmetic::kFloat32;
  const int64_t strips = ceil_div(rows, kStripRows);
  const auto strip_memory = [&](int64_t row, int64_t k) {
    if (k >= depth) return memory_of(a.from(rows, 0), std::min(kStripRows, rows_below), std::min(kPacked, depth));
    return memory_of(a.from(row, k), std::min(kStripRows, rows - row), std::min(kPacked, depth - k));
  };
  for (int64_t k = 0; k < depth; k += kPacked, c = c.adding()) {
    const int64_t block_depth = std::min(kPacked, depth - k);
    if constexpr (std::same_as<View, PackedView>) {
      if (rows <= kRowsWithoutWidening && packing == Packing::kDiscard && !b.is_transposed &&
          arithmetic == Arithmetic::kFloat32) {
        simd::panel_kernels().multiply_paired(a.from(0, k), rows, block_depth, b.from(k, 0).panels, columns, c);
        continue;
      }
    }
    Factor& factor = factors[factor_number(k)];
    simd::Upcoming next_b;
    if (packing != Packing::kReuse) {
      factor.use(arithmetic);
      factor.pack(b.from(k, 0), block_depth, columns);
      next_b = memory_of(b.from(k + kPacked, 0), std::min(kPacked, depth - k - kPacked), columns);
    }
    for (int64_t row = 0; row < rows; row += kStripRows) {
      const int64_t strip_rows = std::min(kStripRows, rows - row);
      simd::Strided strip = a.from(row, k);
      if (transposes) {
        row_major.reshape(kStripRows, kPacked + simd::kCacheLine);
        simd::panel_kernels().to_row_major(strip, strip_rows, block_depth, row_major[0], row_major.columns());
        strip = row_major.from(0);
      }
      const simd::Upcoming next_a =
          row + kStripRows < rows ? strip_memory(row + kStripRows, k) : strip_memory(0, k + kPacked);
      factor.multiply(strip, strip_rows, c.from(row, 0), {next_a, next_b.share(row / kStripRows, strips)});
    }
  }
}

template <class Element = float>
simd::StridedOf<Element> strided(const at::Tensor& matrix) {
  const void* data = has_contents(matrix) ? matrix.const_data_ptr() : nullptr;
  return {static_cast<const Element*>(data), matrix.stride(0), matrix.stride(1)};
}

/// Chooses the arithmetic of a product of `a` with `width` columns. The rows of a row-major `a` are samples, whose
/// number must not change their results. Those of a transposed one are features, and a few of them do not pay for
/// rounding `b`.
Arithmetic arithmetic_of(const at::Tensor& a, int64_t width) {
  return arithmetic_for(a.size(1), a.stride(0) == 1 ? std::min(a.size(0), width) : width);
}

template <class View>
void multiply_in_pieces(const at::Tensor& a, View b, int64_t width, simd::Result c) {
  const Arithmetic arithmetic = arithmetic_of(a, width);
  const ResultBlocks pieces(a.size(0), width, a.size(1), arithmetic);
  std::vector<int64_t> packed_column(static_cast<size_t>(at::get_num_threads()), -1);
  parallel_dynamic(a.device(), std::ssize(packed_column), pieces.count(), [&](int64_t thread, int64_t piece) {
    const Range rows = pieces.rows(piece);
    const Range columns = pieces.columns(piece);
    if (rows.empty() || columns.empty()) return;
    const bool is_packed = std::exchange(packed_column[static_cast<size_t>(thread)], columns.begin) == columns.begin;
    const Packing if_kept = is_packed ? Packing::kReuse : Packing::kKeep;
    multiply_piece(strided(a).from(rows.begin, 0), b.from(0, columns.begin), rows.size(), a.size(1), columns.size(),
                   c.from(rows.begin, columns.begin), arithmetic, pieces.keeps_packed() ? if_kept : Packing::kDiscard,
                   a.size(0) - rows.end);
  });
}

void multiply_in_pieces(const at::Tensor& a, const at::Tensor& b, simd::Result c) {
  if (b.scalar_type() == at::kFloat) {
    multiply_in_pieces(a, strided(b), b.size(1), c);
  } else if (b.scalar_type() == at::kChar) {
    multiply_in_pieces(a, strided<int8_t>(b), b.size(1), c);
  } else {
    multiply_in_pieces(a, strided<hwy::bfloat16_t>(b), b.size(1), c);
  }
}

simd::PairedPanels panels_of(const PackedMatrix& matrix) {
  return {static_cast<const uint32_t*>(matrix.panels().const_data_ptr()), matrix.panels().stride(0) / 2};
}

/// Returns the number of slices to split the depth into (split-K), or 1 if that is not worthwhile. It pays for a small
/// result with a large depth, such as the gradient of a convolution's weight, because no operand is then packed twice.
/// The number does not depend on the number of threads.
int64_t count_slices(const at::Tensor& a, const at::Tensor& b) {
  const auto slices = static_cast<uint64_t>(std::min<int64_t>(a.size(1) / (4 * kPacked), 32));
  return slices >= 8 && b.scalar_type() == at::kFloat && std::max(a.size(0), b.size(1)) <= kPacked
             ? static_cast<int64_t>(std::bit_floor(slices))
             : 1;
}

at::Tensor multiply_in_slices(const at::Tensor& a, const at::Tensor& b, int64_t slices) {
  const at::Tensor products = a.new_empty({slices, a.size(0), b.size(1)});
  const Arithmetic arithmetic = arithmetic_of(a, b.size(1));
  parallel_dynamic(a.device(), at::get_num_threads(), slices, [&](int64_t /*thread*/, int64_t slice) {
    const Range depth = Range{0, a.size(1)}.part(slice, slices);
    multiply_piece(strided(a).from(0, depth.begin), strided(b).from(depth.begin, 0), a.size(0), depth.size(), b.size(1),
                   {floats(products, slice * products.stride(0)), b.size(1)}, arithmetic);
  });
  return products.sum(0);
}

/// Computes `out = x · weightᵀ` as dot products. With few rows, packing the weight would take most of the time.
void multiply_few_rows(const at::Tensor& out, const at::Tensor& x, const at::Tensor& weight) {
  constexpr int64_t kColumns = 16;
  const auto dot_products = simd::decoder_kernels().dot_products;
  compute(x.device(), ceil_div(out.size(1), kColumns), kColumns * x.size(1), [&](int64_t part) {
    const Range columns = Range{part * kColumns, (part + 1) * kColumns}.overlap({0, out.size(1)});
    const simd::Rows weights{numbers(weight, columns.begin * weight.stride(0)), columns.size(), x.size(1),
                             weight.stride(0)};
    for (int64_t row = 0; row < x.size(0); ++row)
      dot_products(floats(x, row * x.stride(0)), weights, floats(out, row * out.stride(0) + columns.begin));
  });
}

}  // namespace

void project(const at::Tensor& out, const at::Tensor& x, const Weight& weight, const at::Tensor& bias) {
  constexpr int64_t kFewRows = 8;
  if (x.scalar_type() != at::kFloat) {
    multiply(out, x, weight.as(x.scalar_type()).contiguous().t(), bias);
    return;
  }
  if (const PackedMatrix* packed = weight.packed()) {
    multiply_in_pieces(x, PackedView{panels_of(*packed)}, out.size(1), {floats(out), out.stride(0), floats(bias)});
    return;
  }
  const at::Tensor values = weight.tensor().contiguous();
  if (weight.storage() == StorageFormat::kInt8) {
    multiply(out, x, values.t());
    out.mul_(weight.scales());
  } else if (Scoped<Policy>::current().generates && x.size(0) <= kFewRows) {
    multiply_few_rows(out, x, values);
  } else {
    multiply(out, x, values.t(), bias);
    return;
  }
  if (bias.defined()) out.add_(bias);
}

void project_back(const at::Tensor& out, const at::Tensor& dy, const Weight& weight, bool adds) {
  const bool is_float = dy.scalar_type() == at::kFloat;
  if (const PackedMatrix* packed = weight.packed(); packed != nullptr && is_float) {
    const simd::Result result{floats(out), out.stride(0)};
    multiply_in_pieces(dy, PackedView{panels_of(*packed), /*is_transposed=*/true}, out.size(1),
                       adds ? result.adding() : result);
    return;
  }
  const at::Tensor values = (is_float ? weight.tensor() : weight.as(dy.scalar_type())).contiguous();
  const at::Tensor scaled = is_float && weight.storage() == StorageFormat::kInt8 ? dy * weight.scales() : dy;
  adds ? add_product(out, scaled, values) : multiply(out, scaled, values);
}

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
