#include "stoker/data/text/token_batch.h"

#include <algorithm>
#include <bit>

#include "stoker/base/unicode.h"
#include "stoker/kernels/sequence_layout.h"

namespace stoker {

int64_t filler_rows(int64_t count, int64_t steps) {
  const int64_t granule =
      std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) / steps);
  return (granule - count % granule) % granule;
}

TokenSample TokenSample::of(const std::vector<std::vector<int32_t>>& texts, const EncoderTokenizer& tokenizer,
                            int64_t max_length) {
  std::array<size_t, 2> sizes{texts.front().size(), texts.size() > 1 ? texts.back().size() : 0};
  const bool doubles_separator = texts.size() > 1 && !tokenizer.has_token_types();
  const size_t room = static_cast<size_t>(max_length) - texts.size() - (doubles_separator ? 2 : 1);
  TokenSample sample{.ids = {tokenizer.special().start}, .is_cut = sizes[0] + sizes[1] > room};
  if (sample.is_cut) {
    const size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes.at(shorter) = std::min(sizes.at(shorter), room / 2);
    sizes.at(1 - shorter) = room - sizes.at(shorter);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i > 0 && doubles_separator) sample.ids.push_back(tokenizer.special().separator);
    std::copy_n(texts[i].begin(), sizes.at(i), std::back_inserter(sample.ids));
    sample.ids.push_back(tokenizer.special().separator);
    sample.segments.resize(sample.ids.size(), doubles_separator ? 0 : static_cast<int32_t>(i));
  }
  return sample;
}

TokenSample TokenSample::of_separate(const std::vector<std::vector<int32_t>>& texts, const EncoderTokenizer& tokenizer,
                                     int64_t max_length) {
  TokenSample sample;
  for (const std::vector<int32_t>& text : texts) {
    const TokenSample one = of({text}, tokenizer, max_length);
    sample.ids.insert(sample.ids.end(), one.ids.begin(), one.ids.end());
    sample.text_lengths.push_back(std::ssize(one.ids));
    sample.is_cut |= one.is_cut;
  }
  return sample;
}

std::vector<TokenSample> TokenSample::of_words(std::span<const std::string> words, const EncoderTokenizer& tokenizer,
                                               int64_t max_length) {
  const auto room = static_cast<size_t>(max_length) - 2;
  std::vector<TokenSample> samples;
  for (const std::string& word : words) {
    std::vector<int32_t> ids = tokenizer.encode_word(to_nfc(word));
    ids.resize(std::clamp<size_t>(ids.size(), 1, room),
               tokenizer.special().unknown);  // An invisible word has no token.
    if (samples.empty() || samples.back().ids.size() - 1 + ids.size() > room)
      samples.push_back({.ids = {tokenizer.special().start}});
    TokenSample& sample = samples.back();
    sample.masked.push_back({static_cast<int32_t>(sample.ids.size()), 0, 1});
    sample.ids.insert(sample.ids.end(), ids.begin(), ids.end());
  }
  for (TokenSample& sample : samples) sample.ids.push_back(tokenizer.special().separator);
  return samples;
}

Batch collate(std::span<const TokenSample> samples, int64_t separate_texts) {
  const int64_t count = std::ssize(samples);
  int64_t length = 0;
  int64_t slots = 0;
  for (const TokenSample& sample : samples) {
    length = std::max(length, std::ssize(sample.ids));
    slots = std::max(slots, std::ssize(sample.masked));
  }
  const at::Tensor tokens = at::zeros({2, count, length}, at::kLong);
  const at::Tensor facts = at::zeros({2, count}, at::kLong);
  const at::Tensor masked = at::zeros({2, count, slots}, at::kLong);
  const at::Tensor weights = at::zeros({count, slots}, at::kFloat);
  const at::Tensor text_lengths = at::zeros({count, separate_texts}, at::kLong);
  for (int64_t i = 0; const TokenSample& sample : samples) {
    std::ranges::copy(sample.text_lengths, text_lengths.data_ptr<int64_t>() + i * separate_texts);
    std::ranges::copy(sample.ids, tokens.data_ptr<int64_t>() + i * length);
    std::ranges::copy(sample.segments, tokens.data_ptr<int64_t>() + (count + i) * length);
    facts.data_ptr<int64_t>()[i] = std::ssize(sample.ids);
    facts.data_ptr<int64_t>()[count + i] = sample.label;
    for (int64_t slot = i * slots; const auto& [position, id, weight] : sample.masked) {
      masked.data_ptr<int64_t>()[slot] = position;
      masked.data_ptr<int64_t>()[count * slots + slot] = id;
      weights.data_ptr<float>()[slot++] = weight;
    }
    ++i;
  }
  Batch batch{{{"ids", tokens[0]},
               {"segments", tokens[1]},
               {"lengths", facts[0]},
               {"labels", facts[1]},
               {"masked_positions", masked[0]},
               {"masked_ids", masked[1]},
               {"masked_weights", weights}}};
  if (separate_texts > 0) batch.tensors.emplace_back("text_lengths", text_lengths);
  return batch;
}

PackedTokens PackedTokens::from(const Batch& batch) {
  const at::Tensor& lengths = batch.on_host("lengths");
  const at::Tensor places = at::arange(batch.on_host("ids").size(1), at::kLong);
  const at::Tensor is_token = places < lengths.unsqueeze(1);
  const at::Tensor text_lengths = batch.has("text_lengths") ? batch.on_host("text_lengths") : lengths.unsqueeze(1);
  const kernels::SequenceLayout layout(at::cat({at::zeros({1}, at::kLong), text_lengths.flatten().cumsum(0)}));
  const at::Tensor& offsets = layout.offsets();
  const at::Tensor sample_starts = lengths.cumsum(0) - lengths;
  const at::Tensor is_masked = batch.on_host("masked_weights") > 0;
  const auto of_masked = [&](const at::Tensor& padded) {
    const at::Tensor used = padded.masked_select(is_masked);
    return at::constant_pad_nd(used, {0, batch.is_for_gpu ? 0 : filler_rows(used.numel(), 16)});
  };
  const auto tokens = offsets[-1].item<int64_t>();
  const int64_t filler = batch.is_for_gpu ? 0 : filler_rows(tokens);
  const auto packed = [&](const at::Tensor& padded) {
    return at::constant_pad_nd(padded.masked_select(is_token), {0, filler});
  };
  return {packed(batch.on_host("ids")),
          packed(batch.on_host("segments")),
          at::constant_pad_nd(layout.positions(), {0, filler}),
          at::constant_pad_nd(offsets, {0, filler > 0 ? 1 : 0}, tokens + filler),
          at::cat({layout.starts(), of_masked(batch.on_host("masked_positions") + sample_starts.unsqueeze(1))}),
          of_masked(batch.on_host("masked_ids")),
          of_masked(batch.on_host("masked_weights")),
          at::arange(layout.count() + (filler > 0 ? 1 : 0), at::kLong).div(text_lengths.size(1), "floor")};
}

}  // namespace stoker
