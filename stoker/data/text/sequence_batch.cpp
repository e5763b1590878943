#include "stoker/data/text/sequence_batch.h"

#include <algorithm>

namespace stoker {

std::vector<int32_t> token::ids_of(std::span<const int32_t> tokens) {
  std::vector<int32_t> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), id_of);
  return ids;
}

Batch SequenceSamples::load(std::span<const Slot> slots) const {
  std::vector<int64_t> lengths;
  for (const Slot& slot : slots) lengths.push_back(std::ssize(rows_[slot.index]));
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  const at::Tensor tokens = at::zeros({std::ssize(slots), longest}, at::kInt);
  for (int64_t i = 0; const Slot& slot : slots)
    std::ranges::copy(rows_[slot.index], tokens.data_ptr<int32_t>() + longest * i++);
  return {{{"tokens", tokens}, {"lengths", at::tensor(lengths)}}};
}

Json SequenceSamples::preview(int64_t index) const {
  const std::vector<std::string> spellings = tokenizer_->tokens();
  std::string text;
  bool is_in_scored = false;
  for (const int32_t one : rows_[index]) {
    if (std::exchange(is_in_scored, token::is_scored(one)) != is_in_scored) text += is_in_scored ? "⟦" : "⟧";
    if (token::starts_sequence(one) && !text.empty()) text += "\n\n";
    const int32_t id = token::id_of(one);
    text += tokenizer_->is_special(id) ? spellings.at(static_cast<size_t>(id)) : tokenizer_->bytes_of(id);
  }
  return {{"tokens", text + (is_in_scored ? "⟧" : "")}};
}

std::span<const int32_t> tokens_of(const Batch& batch, int64_t sample) {
  return {batch.on_host("tokens").accessor<int32_t, 2>()[sample].data(),
          static_cast<size_t>(batch.on_host("lengths").accessor<int64_t, 1>()[sample])};
}

PackedSequences PackedSequences::from(const Batch& batch) {
  std::vector<int64_t> ids;
  std::vector<int64_t> positions;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> output_rows;
  std::vector<int64_t> labels;
  std::vector<int64_t> samples;
  const auto add_sequence = [&](std::span<const int32_t> tokens) {
    while (!tokens.empty() && !token::is_scored(tokens.back())) tokens = tokens.first(tokens.size() - 1);
    for (size_t next = 1; next < tokens.size(); ++next) {
      if (token::is_scored(tokens[next])) {
        output_rows.push_back(std::ssize(ids));
        labels.push_back(token::id_of(tokens[next]));
      }
      positions.push_back(std::ssize(ids) - offsets.back());
      ids.push_back(token::id_of(tokens[next - 1]));
    }
    if (std::ssize(ids) > offsets.back()) offsets.push_back(std::ssize(ids));
  };
  for (int64_t sample = 0; sample < batch.size(); ++sample) {
    const std::span<const int32_t> tokens = tokens_of(batch, sample);
    for (auto first = tokens.begin(); first != tokens.end();) {
      const auto end = std::find_if(first + 1, tokens.end(), token::starts_sequence);
      add_sequence({std::exchange(first, end), end});
    }
    samples.resize(offsets.size() - 1, sample);
  }
  // On a GPU, gathering the shared rows would cost more than they save.
  return {at::tensor(ids),
          at::tensor(positions),
          at::tensor(offsets),
          at::tensor(output_rows),
          at::tensor(labels),
          at::tensor(samples),
          /*compares_with_reference=*/false,
          /*may_share_rows=*/!batch.is_for_gpu};
}

PackedSequences PackedSequences::from(const Tensors& tensors) {
  const auto flags = tensors.at(6).accessor<int64_t, 1>();
  return {tensors[0], tensors[1], tensors[2], tensors[3], tensors[4], tensors[5], flags[0] != 0, flags[1] != 0};
}

Tensors PackedSequences::tensors() const {
  return {ids,
          positions,
          offsets,
          output_rows,
          labels,
          samples,
          at::tensor({compares_with_reference ? 1 : 0, may_share_rows ? 1 : 0}, at::kLong)};
}

}  // namespace stoker
