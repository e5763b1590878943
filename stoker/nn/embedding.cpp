#include "stoker/nn/embedding.h"

#include "stoker/base/error.h"
#include "stoker/kernels/sequence_ops.h"

namespace stoker::nn {

Embedding::Embedding(const kernels::Division& rows, int64_t size, Initializer initializer, Role role)
    : rows_(rows),
      weight_(declare("weight", {rows.whole, size}, initializer,
                      {.role = role, .is_only_multiplied = role == Role::kDense}, {0, rows.own})) {}

at::Tensor Embedding::forward(const at::Tensor& ids) const {
  if (!rows_.is_divided()) return kernels::embedding(weight_, ids);
  if (!kernels::Division::none(rows_.whole).has(ids).all().item<bool>())
    throw Error("Embedding: the ids must be from 0 to {}; got up to {}", rows_.whole - 1, ids.max().item<int64_t>());
  const at::Tensor is_own = upload(rows_.has(ids).unsqueeze(1), weight_.tensor().device());
  return kernels::reduce_from_tensor_group(kernels::embedding(weight_, rows_.place_of(ids)) * is_own, rows_.group);
}

}  // namespace stoker::nn
