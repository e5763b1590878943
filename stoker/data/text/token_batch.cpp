#include "stoker/data/text/token_batch.h"

#include <algorithm>
#include <bit>

namespace stoker {

int64_t filler_rows(int64_t count, int64_t steps) {
  const int64_t granule =
      std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) / steps);
  return (granule - count % granule) % granule;
}

TokenSample TokenSample::of(const std::vector<std::vector<int32_t>>& texts, const WordPiece& tokenizer,
                            int64_t max_length) {
  std::array<size_t, 2> sizes{texts.front().size(), texts.size() > 1 ? texts.back().size() : 0};
  const size_t room = static_cast<size_t>(max_length) - 1 - texts.size();
  TokenSample sample{.ids = {tokenizer.special().start}, .is_cut = sizes[0] + sizes[1] > room};
  if (sample.is_cut) {
    const size_t shorter = sizes[0] > sizes[1] ? 1 : 0;
    sizes.at(shorter) = std::min(sizes.at(shorter), room / 2);
    sizes.at(1 - shorter) = room - sizes.at(shorter);
  }
  for (size_t i = 0; i < texts.size(); ++i) {
    std::copy_n(texts[i].begin(), sizes.at(i), std::back_inserter(sample.ids));
    sample.ids.push_back(tokenizer.special().separator);
    sample.segments.resize(sample.ids.size(), static_cast<int32_t>(i));
  }
  return sample;
}

Batch collate(std::span<const TokenSample> samples) {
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
  for (int64_t i = 0; const TokenSample& sample : samples) {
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
  return {{{"ids", tokens[0]},
           {"segments", tokens[1]},
           {"lengths", facts[0]},
           {"labels", facts[1]},
           {"masked_positions", masked[0]},
           {"masked_ids", masked[1]},
           {"masked_weights", weights}}};
}

PackedTokens PackedTokens::from(const Batch& batch) {
  const at::Tensor& lengths = batch.on_host("lengths");
  const at::Tensor places = at::arange(batch.on_host("ids").size(1), at::kLong);
  const at::Tensor is_token = places < lengths.unsqueeze(1);
  const at::Tensor offsets = at::cat({at::zeros({1}, at::kLong), lengths.cumsum(0)});
  const at::Tensor starts = offsets.slice(0, 0, -1);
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
          packed(places),
          at::constant_pad_nd(offsets, {0, filler > 0 ? 1 : 0}, tokens + filler),
          at::cat({starts, of_masked(batch.on_host("masked_positions") + starts.unsqueeze(1))}),
          of_masked(batch.on_host("masked_ids")),
          of_masked(batch.on_host("masked_weights"))};
}

}  // namespace stoker
