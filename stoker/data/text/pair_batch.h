#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "stoker/base/files.h"
#include "stoker/data/dataset.h"
#include "stoker/text/scores.h"
#include "stoker/text/sentence_piece.h"

namespace stoker {

/// What models and tasks need to know about sentence pairs. It includes the vocabulary, so checkpoints do too.
struct PairSchema {
  std::shared_ptr<const SentencePiece> vocabulary;
  int64_t max_length = 0;  ///< The most tokens in a sentence, including the one that ends it.
  BleuTokenizer bleu_tokenizer = BleuTokenizer::k13a;  ///< The BLEU tokenizer that suits the targets' script.

  Json json() const;
  /// Whether `schema` is that of sentence pairs.
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "pairs"; }
  /// Reverses `json`. It throws an `OptionError` if the data is of another kind.
  static PairSchema from(const Json& schema);
};

/// Reads a SentencePiece `.model` file.
std::shared_ptr<const SentencePiece> load_sentence_piece(const fs::path& file);

/// A sentence and its translation. Both end with `SentencePiece::end`.
struct TokenPair {
  std::span<const int32_t> source;
  std::span<const int32_t> target;
  std::string_view reference;  ///< The target as it was written, which decoding its tokens may not give back.
};

/// Pads the pairs with zeros into a batch. `source` is [N, S], `target` is [N, T] and `references` is [N, bytes].
/// `source_lengths`, `target_lengths` and the targets' numbers of `words` are [N].
Batch collate(std::span<const TokenPair> pairs);

/// The inputs of an encoder-decoder: a collated batch without its padding. All tensors are int64 on the CPU, and a
/// filler pair may round their sizes up, as in `PackedTokens`.
struct PackedPairs {
  at::Tensor source;  ///< [S]
  at::Tensor source_offsets;
  at::Tensor target;  ///< [T]. What the decoder reads: each target shifted right, starting with `SentencePiece::end`.
  at::Tensor target_offsets;
  at::Tensor labels;  ///< [T]. What the decoder is to predict, with `kernels::kNoLabel` for the filler.
  double label_smoothing = 0;

  static PackedPairs from(const Batch& batch, double label_smoothing = 0);
  /// Reverses `tensors`.
  static PackedPairs from(const Tensors& tensors) {
    return {tensors.at(0), tensors.at(1), tensors.at(2), tensors.at(3), tensors.at(4), tensors.at(5).item<double>()};
  }
  Tensors tensors() const {
    return {source, source_offsets, target, target_offsets, labels, at::scalar_tensor(label_smoothing, at::kDouble)};
  }
};

}  // namespace stoker
