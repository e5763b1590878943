#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/nn/layer_norm.h"
#include "stoker/nn/transformer/attention.h"
#include "stoker/nn/transformer/mlp.h"

namespace stoker::nn {

/// Where a sublayer's LayerNorm is: before the sublayer, or after the sum with its input.
enum class NormPlace : uint8_t { kPre, kPost };

inline std::vector<std::string> names_of(NormPlace /*unused*/) { return {"pre", "post"}; }

/// A learnt factor for each feature (Touvron et al., 2021), with the parameter of transformers: `lambda1` [size].
class LayerScale : public Layer {
 public:
  explicit LayerScale(int64_t size) : factors_(declare("lambda1", {size}, Initializer::constant(1)).tensor()) {}

  /// If the rows of `x` are divided among the ranks of `group`, the ranks add up their gradients of the factors.
  at::Tensor forward(const at::Tensor& x, const Group& group = {}) const {
    return (x * kernels::copy_to_tensor_group(factors_, group)).to(x.dtype());
  }

 private:
  at::Tensor factors_;
};

/// The residual connection around a sublayer.
struct ResidualOptions {
  std::string norm_name;         ///< The path of its LayerNorm.
  DropoutSite dropout;           ///< Applies to the sublayer's output.
  DropoutSite stochastic_depth;  ///< Skips the sublayer for some samples.
  std::string scale_name;        ///< The path of a `LayerScale` on the sublayer's output, if it has one.
};

struct TransformerBlockOptions {
  template <class Options>
  struct Sublayer {
    Options options;
    ResidualOptions residual;
  };

  TransformerDimensions dimensions;
  NormPlace norm = NormPlace::kPre;
  double norm_epsilon = kernels::kNormEpsilon;
  /// Whether this is part of the last layer of a stack. After that layer's attention no token affects another, so
  /// the block drops all rows except `ForwardContext::output_rows`.
  bool is_last = false;
  bool has_rms_norm = false;  ///< Whether RMSNorm takes the place of LayerNorm. It must then come before the sublayer.
  bool gathers_rows = false;  ///< Whether every rank gets all rows of the output, as a head may need; see `TokenSplit`.

  // The block has the sublayers that are set, in this order.
  std::optional<Sublayer<AttentionOptions>> self_attention;
  std::optional<Sublayer<AttentionOptions>> cross_attention;
  std::optional<Sublayer<MlpOptions>> mlp;
};

/// One layer of a transformer encoder or decoder, or a part of one. A model that makes attention and the MLP two blocks
/// gives a pipeline more places to cut.
class TransformerBlock : public Layer {
 public:
  explicit TransformerBlock(const TransformerBlockOptions& options);

  /// Maps `x` [T, H] to [T, H]. `source` [S, H] is the encoder's output, for cross-attention. If the context
  /// splits tokens, all three have only this rank's own rows.
  at::Tensor forward(at::Tensor x, const ForwardContext& context, const at::Tensor& source = {}) const;

 private:
  template <class Part>
  struct Residual {
    Part part;
    ResidualOptions options;
    std::shared_ptr<LayerNorm> norm;
    std::shared_ptr<RmsNorm> rms_norm;
    std::shared_ptr<LayerScale> scale;

    at::Tensor normalize(const at::Tensor& x, const Group& group) const {
      return norm ? norm->forward(x, {}, {}, group) : rms_norm->forward(x, group);
    }
  };

  /// Returns `skip + dropout(branch(x))`, with the norm before the branch or after the sum. `skip` and the branch's
  /// output have the given `rows`, or all rows if that is undefined.
  template <class Part, class Branch>
  at::Tensor apply(const Residual<Part>& sublayer, const at::Tensor& x, const at::Tensor& skip, const at::Tensor& rows,
                   const ForwardContext& context, const Branch& branch) const;

  NormPlace norm_place_;
  bool is_last_;
  bool gathers_rows_;
  std::optional<Residual<MultiHeadAttention>> self_attention_, cross_attention_;
  std::optional<Residual<Mlp>> mlp_;
};

}  // namespace stoker::nn
