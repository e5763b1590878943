#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "stoker/base/range.h"
#include "stoker/comm/group.h"

/// The collectives that move the rows of a matrix between ranks, with their backward passes. In a group of one, each
/// function returns its input.
namespace stoker::kernels {

/// Returns the rows that `rank` has out of `count`. All parts have the same size except the last ones, which may be
/// smaller or empty. For example, four rows on three ranks are [0, 2), [2, 4) and [4, 4).
Range rows_of_rank(int64_t count, int64_t rank, int64_t ranks);
inline Range own_rows(int64_t count, const Group& group) { return rows_of_rank(count, group.rank(), group.size()); }

/// Returns all `count` rows, given this rank's own. The backward pass adds up the ranks' gradients.
at::Tensor all_gather_rows(const at::Tensor& x, int64_t count, const Group& group);
/// Adds up the ranks' matrices, and returns this rank's rows of the sum.
at::Tensor reduce_scatter_rows(const at::Tensor& x, const Group& group);

// Between split layers, every rank of a tensor group has the whole gradient of what it holds; see `tensor_parallel.h`.
// These two keep to that.

/// Returns this rank's rows of a matrix that all ranks have. The backward pass all-gathers the gradient.
at::Tensor scatter_replicated_rows(const at::Tensor& x, const Group& group);
/// Returns all `count` rows, on which every rank then computes the same. The backward pass sends nothing.
at::Tensor replicate_rows(const at::Tensor& x, int64_t count, const Group& group);

/// Two ways to divide a matrix [rows, width] among ranks: by rows, or by columns. An all-to-all converts between them.
struct Transposition {
  Group group;
  int64_t rows = 0;
  int64_t width = 0;
  /// For each rank, the ranges of columns that it gets, side by side. Several ranks may get the same column.
  std::vector<std::vector<Range>> columns;
};

/// Maps this rank's rows [own rows, width] to its columns [rows, own columns].
at::Tensor rows_to_columns(const at::Tensor& x, const Transposition& transposition);
/// Maps this rank's columns back to its rows. A column that several ranks have is added up.
at::Tensor columns_to_rows(const at::Tensor& x, const Transposition& transposition);

}  // namespace stoker::kernels
