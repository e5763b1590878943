#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/kernels/ops.h"
#include "stoker/kernels/tensor_parallel.h"
#include "stoker/nn/dropout.h"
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
  /// The output has this many parts with the features `out` each, as a joint projection of queries, keys and values
  /// has.
  int64_t parts = 1;
  bool is_transposed = false;  ///< Whether state dicts hold the weight as [in, out], like transformers' `Conv1D`.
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
  at::Tensor forward(const at::Tensor& x, Activation activation = Activation::kNone) const {
    return forward(x, ForwardContext(), {}, activation);
  }
  /// Does the same with a `context`, which an adapter needs. If `x` has only some of the context's rows, `rows` says
  /// which.
  at::Tensor forward(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows = {},
                     Activation activation = Activation::kNone) const;

  /// Applies several layers to the same `x` in one matrix product, and concatenates their outputs along the last
  /// dimension. Their inputs must not be divided.
  static at::Tensor fused(const at::Tensor& x, const std::vector<std::shared_ptr<Linear>>& layers,
                          const ForwardContext& context = {}, const at::Tensor& rows = {});

  /// Asks for the layers' weights to be stored next to each other, and their biases too. `fused` then needs no copy on
  /// a GPU.
  static void store_together(const std::vector<std::shared_ptr<Linear>>& layers);

  /// Adds a LoRA adapter with PEFT's parameters and initial values: `lora_A.weight` [rank, in], and `lora_B.weight`
  /// [out, rank], which starts at zero. `dropout` applies to the adapter's input.
  void add_adapter(int64_t rank, double scale, DropoutSite dropout);

  const Weight& weight() const { return affine_.weight; }

 private:
  /// Returns the parameters as the kernels take them for `x`.
  kernels::Affine affine_for(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows) const;
  Slice output_slice() const { return {0, options_.out.own, options_.parts}; }

  LinearOptions options_;
  kernels::Affine affine_;
  DropoutSite adapter_dropout_;
};

}  // namespace stoker::nn
