#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <optional>

#include "stoker/base/random.h"
#include "stoker/comm/mesh.h"
#include "stoker/kernels/sequence_layout.h"

namespace stoker::graph {
struct Frame;
}

namespace stoker::nn {

class KvCache;
class RotaryAngles;
class StaticKvCache;

using kernels::SequenceLayout;

/// The tokens that a language-model head is to predict, with an entry for each of the T rows that the head gets.
struct TokenLabels {
  at::Tensor ids;             ///< int64 [T]. A row with `kernels::kNoLabel` is ignored.
  at::Tensor weights;         ///< [T]. How much each row counts. If it is undefined, every row counts once.
  double smoothing = 0;       ///< The share of each label that is spread over the whole vocabulary.
  bool is_per_token = false;  ///< Whether the head returns each row's loss instead of sums.
};

/// In a causal model, tokens that follow the same earlier tokens have the same activations, as those of a common system
/// prompt do. Each such set can share one row. Both members are int64 on the CPU.
struct SharedRows {
  at::Tensor row_of_token;  ///< The row of each of the tokens in the `SequenceLayout`.
  at::Tensor token_of_row;  ///< The first of each row's tokens.
};

/// Everything that a forward pass depends on besides the weights and the activations. The engine makes one for each
/// micro-batch on every rank, so none of it travels between pipeline stages. Outside an engine, use the default.
struct ForwardContext {
  // The engine sets these. In an evaluation it sets only `mesh` and `splits_tokens`.
  std::optional<Random> random;  ///< The step's random key. Without one, dropout draws from LibTorch's generator.
  int64_t first_sample = 0;      ///< The global batch's index of the first sample in this forward pass.
  int64_t samples = 0;           ///< The size of the micro-batch on all data-parallel ranks together.
  Mesh mesh;                     ///< The ranks that run the model.
  bool needs_every_row = false;  ///< Whether the optimizer measures each token's row, so that none may be shared.
  bool splits_tokens = false;    ///< Whether the sequence and tensor ranks divide the rows; see `TokenSplit`.

  // `Model::prepare` sets these, for a model that works on sequences.
  SequenceLayout sequences;         ///< The layout of the activations.
  at::Tensor sequence_samples;      ///< int64 on the CPU: the sample that each sequence is in, if one may have several.
  SequenceLayout source_sequences;  ///< In an encoder-decoder, the layout of the encoder's output.
  at::Tensor output_rows;           ///< int64 on the CPU: the tokens that the head reads, if it does not read all.
  std::optional<TokenLabels> labels;      ///< What a language-model head scores. Without labels, it returns logits.
  std::optional<SharedRows> shared_rows;  ///< If it is set, the activations and `output_rows` count these rows.
  at::Tensor positions;                   ///< int64 on the CPU: each row's position in its text.
  std::shared_ptr<RotaryAngles> rotary;   ///< The angles of those positions, in a model with rotary embeddings.

  /// For an exported model, `Model::prepare` sets this to its inputs and to all that follows from them alone.
  std::shared_ptr<const graph::Frame> prologue;

  /// Whether LoRA's adapters are left out, which gives the model as it was before training.
  bool skips_adapters = false;

  // During generation, one of these has the keys and values of earlier tokens. Both are null otherwise.
  KvCache* cache = nullptr;
  StaticKvCache* static_cache = nullptr;

  /// Returns a copy of this context for activations with another layout.
  ForwardContext with_sequences(SequenceLayout layout) const {
    ForwardContext copy = *this;
    copy.sequences = std::move(layout);
    return copy;
  }
};

}  // namespace stoker::nn
