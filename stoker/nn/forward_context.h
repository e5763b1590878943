#pragma once

#include <ATen/ATen.h>

#include <optional>

#include "stoker/base/random.h"
#include "stoker/comm/mesh.h"

namespace stoker::nn {

class KvCache;

/// Where N sequences lie in a matrix [T, H] that has a row for each token and no padding.
struct SequenceLayout {
  /// int64 [N + 1] on the CPU: the row at which each sequence starts, and the end of the last one.
  at::Tensor offsets;

  /// Returns the layout of `count` sequences of `length` tokens each.
  static SequenceLayout uniform(int64_t count, int64_t length) { return {at::arange(count + 1, at::kLong) * length}; }

  int64_t count() const { return offsets.numel() - 1; }
  /// Returns the row of each sequence's first token, as int64 [N].
  at::Tensor starts() const { return offsets.slice(0, 0, -1); }
  /// Returns each token's position in its sequence, as int64 [T].
  at::Tensor positions() const {
    const at::Tensor start_of_row = starts().repeat_interleave(offsets.diff());
    return at::arange(start_of_row.numel(), at::kLong) - start_of_row;
  }
};

/// The tokens that a language-model head is to predict, with an entry for each of the T rows that the head gets.
struct TokenLabels {
  at::Tensor ids;        ///< int64 [T]. A row with `kernels::kNoLabel` is ignored.
  at::Tensor weights;    ///< [T]. How much each row counts. If it is undefined, every row counts once.
  double smoothing = 0;  ///< The share of each label that is spread over the whole vocabulary.
};

/// Everything that a forward pass depends on besides the weights and the activations. The engine makes one for each
/// micro-batch on every rank, so none of it travels between pipeline stages. Outside an engine, use the default.
struct ForwardContext {
  // The engine sets these. In an evaluation it sets only `mesh`.
  std::optional<Random> random;  ///< The step's random key. Without one, dropout draws from LibTorch's generator.
  int64_t first_sample = 0;      ///< The global batch's index of the first sample in this forward pass.
  int64_t samples = 0;           ///< The size of the micro-batch on all data-parallel ranks together.
  Mesh mesh;                     ///< The ranks that run the model.

  // `Model::prepare` sets these, for a model that works on sequences.
  SequenceLayout sequences;           ///< The layout of the activations.
  SequenceLayout source_sequences;    ///< In an encoder-decoder, the layout of the encoder's output.
  at::Tensor output_rows;             ///< int64 on the CPU: the tokens that the head reads, if it does not read all.
  std::optional<TokenLabels> labels;  ///< What a language-model head scores. Without labels, it returns logits.

  /// During generation, the keys and values of earlier tokens. It is null otherwise.
  KvCache* cache = nullptr;

  /// Returns a copy of this context for activations with another layout.
  ForwardContext with_sequences(SequenceLayout layout) const {
    ForwardContext copy = *this;
    copy.sequences = std::move(layout);
    return copy;
  }
};

}  // namespace stoker::nn
