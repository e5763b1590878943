#pragma once

#include <string>

#include "stoker/kernels/sequence_ops.h"
#include "stoker/nn/layer.h"

/// Layers for packed sequences; see `kernels/sequence_ops.h`.
namespace stoker::nn {

class Embedding : public Layer {
 public:
  Embedding(int64_t count, int64_t size, Initializer initializer)
      : weight_(declare("weight", {count, size}, initializer, {Role::kEmbedding})) {}

  /// `ids` are on the CPU.
  at::Tensor forward(const at::Tensor& ids) const { return kernels::take_rows(weight_, ids); }
  const at::Tensor& weight() const { return weight_; }

 private:
  at::Tensor weight_;
};

class LayerNorm : public Layer {
 public:
  LayerNorm(int64_t size, double epsilon);

  /// `norm(dropout(x) + residual)`, as one kernel.
  at::Tensor forward(const at::Tensor& x, const at::Tensor& residual = {}, const kernels::Dropout& dropout = {}) const {
    return kernels::layer_norm(x, {weight_, bias_, residual}, epsilon_, dropout);
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
};

/// A place in a model where dropout happens. Its mask follows from the seed, the step, the site's name, the sample's
/// place in the whole batch and the token's in the sample. So it is the same however a batch is cut up.
struct DropoutSite {
  std::string name;
  double rate = 0;

  /// For the packed sequences that are passing through `owner`, or for the given rows of them. Off in evaluation.
  kernels::Dropout draw(const torch::nn::Module& owner, const at::Tensor& offsets, const at::Tensor& rows = {}) const;
};

}  // namespace stoker::nn
