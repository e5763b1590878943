#pragma once

#include "stoker/kernels/tensor_parallel.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// A lookup table with the parameter of `torch.nn.Embedding`: `weight` [count, size]. Its rows may be divided among the
/// ranks of a tensor group, and every rank then still gets the whole result.
class Embedding : public Layer {
 public:
  /// A table that is only projected onto, as an untied language-model head is, has the `role` of a matrix.
  Embedding(const kernels::Division& rows, int64_t size, Initializer initializer, Role role = Role::kEmbedding);
  Embedding(int64_t count, int64_t size, Initializer initializer)
      : Embedding(kernels::Division::none(count), size, initializer) {}

  /// Maps `ids`, int64 [T] on the CPU, to [T, size].
  at::Tensor forward(const at::Tensor& ids) const;

  const Weight& weight() const { return weight_; }
  /// Returns how the table's rows are divided among ranks.
  const kernels::Division& rows() const { return rows_; }

 private:
  kernels::Division rows_;
  Weight weight_;
};

}  // namespace stoker::nn
