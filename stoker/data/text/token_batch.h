#pragma once

#include <span>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/text/encoder_tokenizer.h"

namespace stoker {

/// The texts of one sample as an encoder takes them, with their labels.
struct TokenSample {
  /// A token for which the model is to predict an id: one that pre-training has hidden, or the first of a tagged word.
  struct Masked {
    int32_t position;
    int32_t id;
    float weight;
  };

  std::vector<int32_t> ids;
  std::vector<int32_t> segments;
  std::vector<Masked> masked;
  int64_t label = 0;
  bool is_cut = false;  ///< Whether the texts were truncated.
  /// If the model reads each of the sample's texts by itself, their lengths. `ids` then has one after the other.
  std::vector<int64_t> text_lengths;

  /// Returns `[CLS] first [SEP]`, followed by `second [SEP]` if there is a second text. The longer text is truncated
  /// until the sample has at most `max_length` tokens.
  static TokenSample of(const std::vector<std::vector<int32_t>>& texts, const EncoderTokenizer& tokenizer,
                        int64_t max_length);
  /// Returns a sample in which each text is a sequence of its own, of at most `max_length` tokens.
  static TokenSample of_separate(const std::vector<std::vector<int32_t>>& texts, const EncoderTokenizer& tokenizer,
                                 int64_t max_length);
  /// Returns the words of a sentence in as many samples of at most `max_length` tokens as they need. The first token of
  /// each word is among the `masked` ones, with the id 0.
  static std::vector<TokenSample> of_words(std::span<const std::string> words, const EncoderTokenizer& tokenizer,
                                           int64_t max_length);
};

/// Pads the samples into a batch. `ids` and `segments` are [N, L], and `lengths` and `labels` are [N].
/// `masked_positions`, `masked_ids` and `masked_weights` are [N, M], with a weight of 0 in the unused slots.
/// With `separate_texts` above 0, the batch also has `text_lengths` [N, separate_texts].
Batch collate(std::span<const TokenSample> samples, int64_t separate_texts = 0);

/// Returns how many rows to add to `count` to reach the next of `steps` sizes between two powers of two. oneDNN
/// compiles and caches a kernel for each number of rows, so there should be few different ones.
int64_t filler_rows(int64_t count, int64_t steps = 32);

/// The inputs of a text encoder: a collated batch without its padding. All tensors are on the CPU. For the CPU's
/// kernels, a filler sequence may add up to 3% to the T tokens, and filler rows with a weight of 0 up to 6% to the M
/// masked ones.
struct PackedTokens {
  at::Tensor ids;          ///< int64 [T]
  at::Tensor segments;     ///< int64 [T]
  at::Tensor positions;    ///< int64 [T]
  at::Tensor offsets;      ///< Where each sequence starts, and where the last one ends.
  at::Tensor output_rows;  ///< int64 [S + M]: the first token of each of the S sequences, and then the masked tokens.
  at::Tensor masked_ids;   ///< int64 [M]
  at::Tensor masked_weights;  ///< [M]
  at::Tensor samples;         ///< int64: the sample that each sequence belongs to.

  static PackedTokens from(const Batch& batch);
  /// Reverses `tensors`.
  static PackedTokens from(const Tensors& tensors) {
    return {tensors.at(0), tensors.at(1), tensors.at(2), tensors.at(3),
            tensors.at(4), tensors.at(5), tensors.at(6), tensors.at(7)};
  }
  Tensors tensors() const {
    return {ids, segments, positions, offsets, output_rows, masked_ids, masked_weights, samples};
  }
};

}  // namespace stoker
