#pragma once

#include <optional>
#include <string>

#include "stoker/nn/dropout.h"
#include "stoker/nn/embedding.h"
#include "stoker/nn/linear.h"
#include "stoker/nn/transformer/dimensions.h"

namespace stoker::nn {

struct AttentionOptions {
  /// The paths under which the projections are registered, such as "self_attn.q_proj".
  struct Names {
    std::string query;
    std::string key;
    std::string value;
    std::string output;
    std::string relative_positions;
  };

  Names names;
  int64_t heads = 1;
  DropoutSite dropout;   ///< Applies to the attention probabilities.
  bool causal = false;   ///< Whether a token attends only to itself and earlier tokens.
  bool qkv_bias = true;  ///< Whether the query, key and value projections have biases.
  /// If this is set, the layer learns an embedding for each distance up to this one, as in Shaw et al. (2018).
  std::optional<int64_t> relative_reach;
};

/// Multi-head attention over packed sequences, with its heads divided among the tensor group. It is not a module
/// itself: it registers its projections with `owner`, so that each model family can give them its own names.
class MultiHeadAttention {
 public:
  MultiHeadAttention(Layer& owner, const TransformerDimensions& dimensions, const AttentionOptions& options);

  /// Lets the tokens of `x` [T, H] attend within their sequences, and returns [T, H]. If `rows` is defined, it returns
  /// only those rows. During generation, a causal layer takes one new token for each hypothesis and uses the cache.
  at::Tensor self_attention(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows = {}) const;

  /// Lets the tokens of `x` [T, H] attend to the encoder's output `source` [S, H], and returns [T, H]. During
  /// generation, `source` is read only in the first step.
  at::Tensor cross_attention(const at::Tensor& x, const at::Tensor& source, const ForwardContext& context) const;

 private:
  /// Returns the kernel's settings for this rank's heads, each with the dropout mask that it has in the whole layer.
  kernels::Attention settings(const ForwardContext& context, bool causal) const;
  at::Tensor attend_to_cache(const at::Tensor& x, const ForwardContext& context) const;

  AttentionOptions options_;
  int64_t head_size_;
  Division features_;
  std::shared_ptr<Linear> query_, key_, value_;
  std::shared_ptr<Embedding> relative_positions_;
  std::shared_ptr<Linear> output_;
};

}  // namespace stoker::nn
