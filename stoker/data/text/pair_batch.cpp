#include "stoker/data/text/pair_batch.h"

#include <algorithm>

#include "stoker/config/registry.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/formats/base64.h"
#include "stoker/kernels/ops.h"

namespace stoker {
namespace {

constexpr int64_t kMaxVocabularyBytes = 50'000'000;

/// Returns one member of each pair as a padded matrix of `Element`, and the lengths.
template <class Element, class Row>
std::pair<at::Tensor, at::Tensor> padded(std::span<const TokenPair> pairs, Row TokenPair::* member) {
  std::vector<int64_t> lengths;
  for (const TokenPair& pair : pairs) lengths.push_back(std::ssize(pair.*member));
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  const at::Tensor matrix = at::zeros({std::ssize(pairs), longest}, c10::CppTypeToScalarType<Element>::value);
  for (int64_t i = 0; const TokenPair& pair : pairs)
    std::ranges::copy(pair.*member, static_cast<Element*>(matrix.data_ptr()) + longest * i++);
  return {matrix, at::tensor(lengths, at::kLong)};
}

/// Returns the `source` or `target` tokens of all pairs, one pair after another.
at::Tensor unpadded(const Batch& batch, const std::string& side) {
  const at::Tensor& ids = batch.on_host(side);
  return ids.masked_select(at::arange(ids.size(1), at::kLong) < batch.on_host(side + "_lengths").unsqueeze(1));
}

}  // namespace

Json PairSchema::json() const {
  return {{"kind", "pairs"},
          {"max_length", max_length},
          {"bleu_tokenizer", Codec<BleuTokenizer>::write(bleu_tokenizer, {}).text},
          {"vocabulary", to_base64(vocabulary->model())}};
}

PairSchema PairSchema::from(const Json& schema) {
  if (!describes(schema))
    throw OptionError("", "needs sentence pairs, which the data is not; use data.type=parallel_text");
  PairSchema pairs{
      std::make_shared<SentencePiece>(from_base64(schema.at("vocabulary").get<std::string>()), "the saved vocabulary"),
      schema.at("max_length")};
  Codec<BleuTokenizer>::read({Value::scalar(schema.value("bleu_tokenizer", "13a")), "bleu_tokenizer"}, {},
                             pairs.bleu_tokenizer);
  return pairs;
}

std::shared_ptr<const SentencePiece> load_sentence_piece(const fs::path& file) {
  return std::make_shared<SentencePiece>(read_file(file, kMaxVocabularyBytes), file);
}

Batch collate(std::span<const TokenPair> pairs) {
  const auto [source, source_lengths] = padded<int64_t>(pairs, &TokenPair::source);
  const auto [target, target_lengths] = padded<int64_t>(pairs, &TokenPair::target);
  std::vector<int64_t> words;
  for (const TokenPair& pair : pairs) words.push_back(static_cast<int64_t>(count_words(pair.reference)));
  return {{{"source", source},
           {"source_lengths", source_lengths},
           {"target", target},
           {"target_lengths", target_lengths},
           {"words", at::tensor(words, at::kLong)},
           {"references", padded<uint8_t>(pairs, &TokenPair::reference).first}}};
}

PackedPairs PackedPairs::from(const Batch& batch, double label_smoothing) {
  const at::Tensor source = unpadded(batch, "source");
  const at::Tensor labels = unpadded(batch, "target");
  const at::Tensor target = labels.roll(1);  // Every sentence ends with the token that the next one is to start with.
  const bool needs_filler = !batch.is_for_gpu && (filler_rows(source.numel()) > 0 || filler_rows(target.numel()) > 0);
  const auto packed = [&](const at::Tensor& ids, const char* lengths) {
    const at::Tensor offsets = at::constant_pad_nd(batch.on_host(lengths).cumsum(0), {1, 0});
    if (!needs_filler) return std::pair(ids, offsets);
    const int64_t filler = 1 + filler_rows(ids.numel() + 1);  // The filling pair needs both sides.
    return std::pair(at::constant_pad_nd(ids, {0, filler}), at::constant_pad_nd(offsets, {0, 1}, ids.numel() + filler));
  };
  PackedPairs pairs{.label_smoothing = label_smoothing};
  std::tie(pairs.source, pairs.source_offsets) = packed(source, "source_lengths");
  std::tie(pairs.target, pairs.target_offsets) = packed(target, "target_lengths");
  pairs.labels = at::constant_pad_nd(labels, {0, pairs.target.numel() - labels.numel()}, kernels::kNoLabel);
  return pairs;
}

}  // namespace stoker
