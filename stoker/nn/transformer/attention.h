#pragma once

#include <optional>
#include <string>

#include "stoker/kernels/sequence_parallel.h"
#include "stoker/nn/dropout.h"
#include "stoker/nn/embedding.h"
#include "stoker/nn/linear.h"
#include "stoker/nn/rms_norm.h"
#include "stoker/nn/token_split.h"
#include "stoker/nn/transformer/dimensions.h"

namespace stoker::nn {

struct AttentionOptions {
  /// The paths under which the projections are registered, such as "self_attn.q_proj".
  struct Names {
    std::string query;
    std::string key;  ///< If this and `value` are empty, `query` is one projection for all three.
    std::string value;
    std::string output;
    std::string relative_positions;
    std::string query_norm;  ///< If this and `key_norm` are not empty, each head's query and key pass an RMSNorm.
    std::string key_norm;
  };

  Names names;
  int64_t heads = 1;
  DropoutSite dropout;   ///< Applies to the attention probabilities.
  bool causal = false;   ///< Whether a token attends only to itself and earlier tokens.
  bool qkv_bias = true;  ///< Whether the query, key and value projections have biases.
  /// If this is set, the layer learns an embedding for each distance up to this one, as in Shaw et al. (2018).
  std::optional<int64_t> relative_reach;
  std::optional<int64_t> kv_heads;   ///< The key and value heads of grouped-query attention. By default, `heads`.
  std::optional<int64_t> head_size;  ///< By default, the hidden size divided by `heads`.
  std::optional<int64_t> window;     ///< See `kernels::Attention::window`.
  bool output_bias = true;
  double norm_epsilon = kernels::kNormEpsilon;  ///< For the queries' and the keys' norms.
};

/// Multi-head attention over packed sequences, with its heads divided among the tensor group. Sequence ranks each
/// project their own tokens, and exchange tokens for heads around the attention itself. This is not a module: it
///  registers its projections with `owner`, so that each model family can give them its own names.
class MultiHeadAttention {
 public:
  MultiHeadAttention(Layer& owner, const TransformerDimensions& dimensions, const AttentionOptions& options);

  /// Lets the tokens of `x` [T, H] attend within their sequences, and returns [T, H]. If `rows` is defined, it returns
  /// only those rows. It applies the context's rotary embedding, if there is one. During generation, a causal layer
  /// uses the context's cache.
  at::Tensor self_attention(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows = {}) const;

  /// Lets the tokens of `x` [T, H] attend to the encoder's output `source` [S, H], and returns [T, H]. During
  /// generation, `source` is read only in the first step.
  at::Tensor cross_attention(const at::Tensor& x, const at::Tensor& source, const ForwardContext& context) const;

 private:
  /// Some consecutive query heads, and the key heads that serve them, counted within this tensor rank's heads. Either
  /// there is one key head, or each has all of its query heads here.
  struct Heads {
    Range queries;
    Range keys;
  };

  /// Which of the three projections stand side by side in a matrix.
  enum class Columns : uint8_t { kQueries, kKeysAndValues, kAll };

  /// Returns the heads of one of `ranks` sequence ranks. The query heads are divided evenly, so a group of them may be
  /// cut in two, and both ranks then get its key head.
  std::vector<Heads> heads_of(int64_t rank, int64_t ranks) const;
  /// Describes the exchange that gives each sequence rank the `columns` of its heads, for all rows of `split`.
  kernels::Transposition transposition(const TokenSplit& split, Columns columns) const;
  /// Returns the kernel's settings for some heads, each with the dropout mask that it has in the whole layer.
  kernels::Attention settings(const ForwardContext& context, const Heads& heads, bool causal) const;
  /// Returns this tensor rank's queries, keys and values side by side, with the queries and the keys normalised.
  at::Tensor project(const at::Tensor& x, const ForwardContext& context) const;
  /// Returns the attention's output for `heads`, given their queries, keys and values for all rows.
  at::Tensor attend(at::Tensor qkv, const at::Tensor& relative, const Heads& heads, const ForwardContext& context,
                    const at::Tensor& rows) const;
  at::Tensor attend_to_cache(const at::Tensor& x, const ForwardContext& context) const;

  AttentionOptions options_;
  int64_t head_size_;
  Division features_;      // Those of the queries.
  Division key_features_;  // Those of the keys, and of the values.
  std::shared_ptr<Linear> query_, key_, value_;
  std::shared_ptr<RmsNorm> query_norm_, key_norm_;
  std::shared_ptr<Embedding> relative_positions_;
  std::shared_ptr<Linear> output_;
};

}  // namespace stoker::nn
