#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/tensor_parallel.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

using kernels::Activation;
using kernels::Division;

struct LinearOptions {
  Division in;   ///< The input features. If they are divided, the layer is row-parallel.
  Division out;  ///< The output features. If they are divided, the layer is column-parallel.
  bool bias = true;
  /// The weight's initializer, with which the bias starts at zero. By default, both start as in `torch.nn.Linear`.
  std::optional<Initializer> initializer;
};

/// A linear layer with the parameters of `torch.nn.Linear`: `weight` [out, in] and `bias` [out].
///
/// Either its inputs or its outputs may be divided among the ranks of a tensor group, as in Megatron-LM. The names, the
/// initial values and the result are those of the whole layer, which is what it is in a group of one.
class Linear : public Layer {
 public:
  explicit Linear(const LinearOptions& options);
  Linear(int64_t in, int64_t out) : Linear({Division::none(in), Division::none(out)}) {}
  Linear(int64_t in, int64_t out, Initializer initializer)
      : Linear({Division::none(in), Division::none(out), /*bias=*/true, initializer}) {}

  /// Maps `x` [..., in] to [..., out], and applies `activation`. A divided dimension has only this rank's features.
  at::Tensor forward(const at::Tensor& x, Activation activation = Activation::kNone) const;

  /// Applies several layers to the same `x` in one matrix product, and concatenates their outputs along the last
  /// dimension. Their inputs must not be divided.
  static at::Tensor fused(const at::Tensor& x, const std::vector<std::shared_ptr<Linear>>& layers);

  /// Asks for the layers' weights to be stored next to each other, and their biases too. `fused` then needs no copy on
  /// a GPU.
  static void store_together(const std::vector<std::shared_ptr<Linear>>& layers);

  const Weight& weight() const { return affine_.weight; }

 private:
  Group input_group_;
  Group output_group_;
  kernels::Affine affine_;
};

}  // namespace stoker::nn
