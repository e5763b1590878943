#pragma once

#include "stoker/nn/forward_context.h"

namespace stoker::nn {

/// How the T rows of a transformer's activations are divided among ranks. Each sequence rank gets consecutive rows,
/// whichever texts they are in, as in DeepSpeed-Ulysses (Jacobs et al., 2023). Between the split layers, the ranks of
/// its tensor group divide those again, as in Korthikanti et al. (2022). So there are three sets of rows:
///
///   all rows                    the embeddings, attention for some of the heads, and a classifier's head
///   the tensor group's rows     the linear layers, and the loss over a vocabulary
///   this rank's own rows        the norms, dropout and the residual sums, and all that passes between blocks
///
/// Unless `ForwardContext::splits_tokens` is set, the three are the same, and every function returns its input.
class TokenSplit {
 public:
  /// Splits the context's rows, or if `chosen` is defined, the rows that it lists.
  explicit TokenSplit(const ForwardContext& context, at::Tensor chosen = {});

  /// These return the groups over which the rows are divided.
  const Group& sequence() const { return sequence_; }
  const Group& tensor() const { return tensor_; }
  /// Returns the number of rows on all ranks together. It is 0 if they are not divided.
  int64_t count() const { return count_; }

  /// These list rows by their numbers in the context, as `DropoutSite` takes them. An undefined result means all rows.
  at::Tensor own_rows() const;
  at::Tensor rows_of_tensor_group() const;

  /// Maps all rows to this rank's own.
  at::Tensor scatter(const at::Tensor& x) const;
  /// Maps all rows to the tensor group's.
  at::Tensor narrow_to_tensor_group(const at::Tensor& x) const;
  /// Maps this rank's own rows to all rows, for layers that every rank repeats.
  at::Tensor gather(const at::Tensor& x) const;
  /// Maps this rank's own rows to the tensor group's, for layers that each of its ranks repeats.
  at::Tensor gather_in_tensor_group(const at::Tensor& x) const;
  /// Maps this rank's own rows to its own among the `wanted` ones, which are divided evenly again.
  at::Tensor select(const at::Tensor& x, const TokenSplit& wanted) const;

  /// Returns the input of a column-parallel layer whose outputs are divided among `group`.
  at::Tensor to_column_parallel(const at::Tensor& x, const Group& group) const;
  /// Adds up the partial outputs of a row-parallel layer whose inputs are divided among `group`.
  at::Tensor from_row_parallel(const at::Tensor& x, const Group& group) const;

 private:
  bool is_split() const { return sequence_.size() * tensor_.size() > 1; }
  Range range_of_tensor_group() const;
  at::Tensor list(Range rows) const;

  Group sequence_;
  Group tensor_;
  at::Tensor chosen_;
  int64_t count_ = 0;
};

}  // namespace stoker::nn
