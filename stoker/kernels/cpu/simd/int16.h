#pragma once

#include <cstdint>

#include "stoker/kernels/cpu/simd/panels.h"

/// Matrix products of block-scaled 16-bit integers, for which x86 does twice as many multiplications in an instruction
/// as for float32.
///
/// The depth (the summed dimension) is divided into *blocks* of up to 256 values. A block x of one row of `a`, or of
/// one column of `b`, is divided by its scale, max(‖x‖₂ / 46,000, max|x| / 32,767), and rounded. By the Cauchy–Schwarz
/// inequality, the dot product of two such blocks fits in 32 bits, so it is exact. It is multiplied by the two scales,
/// and the blocks are added up in float32. A block that has an infinity or a NaN gets a NaN as its scale.
namespace stoker::kernels::simd {

inline constexpr int64_t kInt16Block = 256;

/// One block of the right-hand operand, in panels of `PanelKernels::width` columns. A panel has one row of words for
/// each two rows of the matrix, because a word holds both of their integers.
struct Int16Panels {
  int32_t* words;
  int64_t panel_stride;  ///< The number of words from one panel to the next.
  float* scales;         ///< One for each column, including the columns that pad the last panel.
};

struct Int16Kernels {
  /// Rounds `b` [depth, columns], which is one block deep and whose rows are contiguous.
  void (*quantize)(Strided b, int64_t depth, int64_t columns, Int16Panels panels);
  /// Rounds `a` [rows, depth], one of whose strides must be 1, and computes c = a · b for one block.
  void (*multiply)(Strided a, int64_t rows, int64_t depth, Int16Panels b, int64_t columns, Result c,
                   const Lookahead& next);
};

/// Returns the kernels with or without the VNNI instruction, which multiplies and accumulates at once. Their results
/// are the same.
const Int16Kernels& int16_kernels(bool vnni);

}  // namespace stoker::kernels::simd
