#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "stoker/base/files.h"
#include "stoker/data/dataset.h"
#include "stoker/text/scores.h"
#include "stoker/text/sentence_piece.h"

namespace stoker {

/// What models and tasks need to know of sentence pairs. It holds the vocabulary, so checkpoints do.
struct PairSchema {
  static constexpr auto kVocabularyFile = "sentencepiece.model";

  std::shared_ptr<const SentencePiece> vocabulary;
  int64_t max_length = 0;                              ///< In tokens, with the one that ends a sentence.
  BleuTokenizer bleu_tokenizer = BleuTokenizer::k13a;  ///< The one for the targets' script.

  Json json() const;
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "pairs"; }
  /// Throws an `OptionError` if the data is of another kind.
  static PairSchema from(const Json& schema);
};

std::shared_ptr<const SentencePiece> load_sentence_piece(const fs::path& file);

/// Both sides have the token that ends a sentence.
struct TokenPair {
  std::span<const int32_t> source;
  std::span<const int32_t> target;
  std::string_view reference;  ///< The target as it was written, which its tokens may not give back.
};

/// Pads the pairs with zeros: `source` is [N, S], `target` [N, T] and `references` [N, bytes]. `source_lengths`,
/// `target_lengths` and the targets' `words` are [N].
Batch collate(std::span<const TokenPair> pairs);

/// Such a batch without its padding, as a model's inputs. All are int64 on the CPU, and rounded as `PackedTokens` are.
struct PackedPairs {
  at::Tensor source;
  at::Tensor source_offsets;
  at::Tensor target;  ///< What the decoder reads: the token that ends a sentence, and then all that are to be predicted
                      ///< but the last.
  at::Tensor target_offsets;

  static PackedPairs from(const Batch& batch);
  static PackedPairs from(const Tensors& tensors) {
    return {tensors.at(0), tensors.at(1), tensors.at(2), tensors.at(3)};
  }
  Tensors tensors() const { return {source, source_offsets, target, target_offsets}; }
};

/// The `source` or `target` tokens of all pairs, one after another.
at::Tensor unpadded(const Batch& batch, const std::string& side);

}  // namespace stoker
