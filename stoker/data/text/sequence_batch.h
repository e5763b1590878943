#pragma once

#include <span>
#include <vector>

#include "stoker/data/split_source.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/data/text/row_cache.h"

/// The samples and batches of language models. A sample is one or more sequences, one after the other, as tokens whose
/// high bits are flags. Attention stays within a sequence.
namespace stoker {

namespace token {

inline constexpr int32_t kIsScored = 1 << 30;        ///< The model is to predict this token.
inline constexpr int32_t kStartsSequence = 1 << 29;  ///< It is the first of its sequence, and so is never scored.

inline int32_t id_of(int32_t token) { return token & (kStartsSequence - 1); }
inline bool is_scored(int32_t token) { return (token & kIsScored) != 0; }
inline bool starts_sequence(int32_t token) { return (token & kStartsSequence) != 0; }

/// Returns the tokens without their flags.
std::vector<int32_t> ids_of(std::span<const int32_t> tokens);

}  // namespace token

/// One split of a language model's data. Its batches have `tokens`, int32 [N, L] and padded with zeros, and `lengths`
/// [N].
class SequenceSamples final : public SplitPart {
 public:
  /// The first three arguments are those of a `RowCache`.
  SequenceSamples(const std::vector<fs::path>& files, const std::string& settings, const RowCache::Fill& fill,
                  std::shared_ptr<const Bpe> tokenizer)
      : rows_(files, settings, fill), tokenizer_(std::move(tokenizer)) {}

  const RowCache& rows() const { return rows_; }

  int64_t size() const override { return rows_.size(); }
  std::string fingerprint() const override { return rows_.fingerprint(); }
  Batch load(std::span<const Slot> slots) const override;
  /// The last token is only a label, and so does not count.
  int64_t length(int64_t index) const override { return std::ssize(rows_[index]) - 1; }
  bool groups_by_length() const override { return false; }
  /// Returns `tokens`: the sample's text with its special tokens, and with ⟦ ⟧ around the scored parts.
  Json preview(int64_t index) const override;

 private:
  RowCache rows_;
  std::shared_ptr<const Bpe> tokenizer_;
};

/// Returns the tokens of one of a batch's samples.
std::span<const int32_t> tokens_of(const Batch& batch, int64_t sample);

/// The inputs of a language model. All tensors are int64 on the CPU.
struct PackedSequences {
  at::Tensor ids;          ///< [T]
  at::Tensor positions;    ///< [T]
  at::Tensor offsets;      ///< Where each sequence starts, and where the last one ends.
  at::Tensor output_rows;  ///< [M]: the tokens whose successors are predicted.
  at::Tensor labels;       ///< [M]: those successors. Without them, the model returns logits [M, V].
  at::Tensor samples;      ///< The number in the batch of each sequence's sample. Only training needs it.
  /// Whether the model returns each label's loss [M], and then the same without its adapters, instead of
  /// `nn::TokenLoss`.
  bool compares_with_reference = false;
  bool may_share_rows = false;  ///< See `nn::SharedRows`.

  /// Packs a batch's sequences, each up to its last scored token.
  static PackedSequences from(const Batch& batch);
  /// Reverses `tensors`.
  static PackedSequences from(const Tensors& tensors);
  Tensors tensors() const;
};

}  // namespace stoker
