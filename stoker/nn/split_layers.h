#pragma once

#include <initializer_list>

#include "stoker/kernels/sequence_ops.h"
#include "stoker/kernels/split.h"
#include "stoker/nn/layer.h"

/// Layers whose weights are divided among the ranks of `Model::Context::tensor`. Names, initial values and results
/// are those of the whole layer, which is what each of them is in a group of one. Biases start at zero.
namespace stoker::nn {

using kernels::Activation;
using kernels::Division;

/// Takes whole rows, and gives this rank's columns of the result.
class ColumnLinear : public Layer {
 public:
  ColumnLinear(int64_t in, const Division& out, Initializer initializer);

  at::Tensor forward(const at::Tensor& x, Activation activation = Activation::kNone) const;
  /// The results of several side by side, from one product and one exchange.
  static at::Tensor side_by_side(const at::Tensor& x, std::initializer_list<std::shared_ptr<ColumnLinear>> layers);

 private:
  Group group_;
  kernels::Affine affine_;
};

/// Takes this rank's columns, as a `ColumnLinear` gives them, and gives the whole result.
class RowLinear : public Layer {
 public:
  RowLinear(const Division& in, int64_t out, Initializer initializer);

  at::Tensor forward(const at::Tensor& x) const;

 private:
  Group group_;
  kernels::Affine affine_;
};

/// Each rank has some rows of the table, and all get the whole result. See `Model::vocabulary` for the way back.
class SplitEmbedding : public Layer {
 public:
  SplitEmbedding(const Division& vocabulary, int64_t size, Initializer initializer);

  /// `ids` are on the CPU.
  at::Tensor forward(const at::Tensor& ids) const;
  const at::Tensor& weight() const { return weight_; }
  const Division& vocabulary() const { return vocabulary_; }

 private:
  Division vocabulary_;
  at::Tensor weight_;
};

/// Attention heads, divided among ranks. Their queries, keys and values come from `ColumnLinear`s split by `features`.
struct Heads {
  Division features;
  int64_t size = 1;  ///< Of each.

  Heads(const Group& group, int64_t count, int64_t width)
      : features(Division::of(group, "heads", count, width / count)), size(width / count) {}

  /// For this rank's heads, each with the mask that it has in the whole layer.
  kernels::Attention attention(const at::Tensor& offsets, const kernels::Dropout& dropout, bool causal = false) const {
    return {offsets, features.own.size() / size, dropout.from_head(features.own.begin / size), causal};
  }
};

}  // namespace stoker::nn
