#pragma once

#include <string>

#include "stoker/nn/linear.h"
#include "stoker/nn/transformer/dimensions.h"

namespace stoker::nn {

struct MlpOptions {
  std::string up_name;    ///< The path of the first linear layer, such as "fc1".
  std::string down_name;  ///< The path of the second one.
  int64_t features = 0;   ///< The width between the two.
  Activation activation = Activation::kGelu;
  /// If it is not empty, the path of a third layer, whose SiLU multiplies the first layer's output instead of
  /// `activation`.
  std::string gate_name;
  bool bias = true;
};

/// A transformer's feed-forward network, with its features divided among the tensor group. Like `MultiHeadAttention`,
/// it registers its layers with `owner`.
class Mlp {
 public:
  Mlp(Layer& owner, const TransformerDimensions& dimensions, const MlpOptions& options);

  /// Maps `x` [T, H] to [T, H]. If `x` has only some of the context's rows, `rows` says which.
  at::Tensor forward(const at::Tensor& x, const ForwardContext& context = {}, const at::Tensor& rows = {}) const;

 private:
  Activation activation_;
  std::shared_ptr<Linear> gate_, up_, down_;
};

}  // namespace stoker::nn
