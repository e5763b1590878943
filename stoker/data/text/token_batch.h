#pragma once

#include <span>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/text/wordpiece.h"

namespace stoker {

/// One or two texts as BERT takes them, with what is to be learned from them.
struct TokenSample {
  struct Masked {
    int32_t position;
    int32_t id;
    float weight;
  };

  std::vector<int32_t> ids;
  std::vector<int32_t> segments;
  std::vector<Masked> masked;
  int64_t label = 0;
  bool is_cut = false;

  /// `[CLS] first [SEP]`, and then `second [SEP]` if there is a second. The longer text is cut short until they fit.
  static TokenSample of(const std::vector<std::vector<int32_t>>& texts, const WordPiece& tokenizer, int64_t max_length);
};

/// Pads the samples: `ids` and `segments` are [N, L], `lengths` and `labels` [N], and `masked_positions`, `masked_ids`
/// and `masked_weights` [N, M], with a weight of 0 in unused slots.
Batch collate(std::span<const TokenSample> samples);

/// What takes `count` up to the next of `steps` sizes between two powers of two. Each new count of rows costs the
/// compilation of every product, and memory to keep it in, so there should be few.
int64_t filler_rows(int64_t count, int64_t steps = 32);

/// Such a batch without its padding, as a model's inputs. All are int64 on the CPU. One more sequence may round the
/// tokens up by 3%, and rows that count for nothing the masked ones by 6%.
struct PackedTokens {
  at::Tensor ids;
  at::Tensor segments;
  at::Tensor positions;
  at::Tensor offsets;  ///< Where each sequence starts, and where the last one ends.
  at::Tensor firsts;   ///< Each sample's first token.
  at::Tensor wanted;   ///< The tokens that a head reads: those, and then the masked ones.

  static PackedTokens from(const Batch& batch);
  static PackedTokens from(const Tensors& tensors) {
    return {tensors.at(0), tensors.at(1), tensors.at(2), tensors.at(3), tensors.at(4), tensors.at(5)};
  }
  Tensors tensors() const { return {ids, segments, positions, offsets, firsts, wanted}; }
};

}  // namespace stoker
