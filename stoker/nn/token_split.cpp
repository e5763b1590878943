#include "stoker/nn/token_split.h"

#include "stoker/kernels/sequence_ops.h"
#include "stoker/kernels/sequence_parallel.h"

namespace stoker::nn {

TokenSplit::TokenSplit(const ForwardContext& context, at::Tensor chosen) : chosen_(std::move(chosen)) {
  if (!context.splits_tokens) return;
  sequence_ = context.mesh.sequence;
  tensor_ = context.mesh.tensor;
  if (!is_split()) return;
  if (chosen_.defined()) {
    count_ = chosen_.numel();
  } else {
    count_ = context.shared_rows ? context.shared_rows->token_of_row.numel()
                                 : context.sequences.offsets()[-1].item<int64_t>();
  }
}

Range TokenSplit::range_of_tensor_group() const { return kernels::own_rows(count_, sequence_); }

at::Tensor TokenSplit::list(Range rows) const {
  if (!is_split()) return chosen_;
  return chosen_.defined() ? slice(chosen_, rows) : at::arange(rows.begin, rows.end, at::kLong);
}

at::Tensor TokenSplit::own_rows() const {
  const Range outer = range_of_tensor_group();
  return list(kernels::own_rows(outer.size(), tensor_).shifted(outer.begin));
}

at::Tensor TokenSplit::rows_of_tensor_group() const { return list(range_of_tensor_group()); }

at::Tensor TokenSplit::scatter(const at::Tensor& x) const {
  return kernels::scatter_replicated_rows(narrow_to_tensor_group(x), tensor_);
}

at::Tensor TokenSplit::narrow_to_tensor_group(const at::Tensor& x) const {
  // The copy lets the other rows be freed.
  return sequence_.size() == 1 ? x : slice(x, range_of_tensor_group()).clone();
}

at::Tensor TokenSplit::gather(const at::Tensor& x) const {
  return kernels::all_gather_rows(gather_in_tensor_group(x), count_, sequence_);
}

at::Tensor TokenSplit::gather_in_tensor_group(const at::Tensor& x) const {
  return kernels::replicate_rows(x, range_of_tensor_group().size(), tensor_);
}

at::Tensor TokenSplit::select(const at::Tensor& x, const TokenSplit& wanted) const {
  if (!wanted.chosen_.defined()) return x;
  const at::Tensor all = kernels::all_gather_rows(to_column_parallel(x, tensor_), count_, sequence_);
  return kernels::embedding(all, wanted.own_rows());
}

at::Tensor TokenSplit::to_column_parallel(const at::Tensor& x, const Group& group) const {
  return tensor_.size() > 1 ? kernels::all_gather_rows(x, range_of_tensor_group().size(), group)
                            : kernels::copy_to_tensor_group(x, group);
}

at::Tensor TokenSplit::from_row_parallel(const at::Tensor& x, const Group& group) const {
  return tensor_.size() > 1 ? kernels::reduce_scatter_rows(x, group) : kernels::reduce_from_tensor_group(x, group);
}

}  // namespace stoker::nn
