#include "stoker/generation/complete.h"

#include <algorithm>

#include "stoker/data/text/sequence_batch.h"
#include "stoker/kernels/policy.h"
#include "stoker/nn/transformer/static_kv_cache.h"

namespace stoker {
namespace {

/// Runs the model on each sequence's new tokens, and returns the logits that follow them.
class IncrementalDecoder {
 public:
  IncrementalDecoder(const Model& model, const BlockRunner& runner, const std::vector<int64_t>& capacities)
      : model_(model), runner_(runner), cache_(capacities), lengths_(capacities.size()) {}

  /// Returns float32 [B, V] on the CPU, with a row for each of the B sequences that have new tokens.
  at::Tensor advance(const std::vector<std::vector<int32_t>>& new_tokens) {
    std::vector<int64_t> ids;
    std::vector<int64_t> positions;
    std::vector<int64_t> offsets{0};
    std::vector<int64_t> counts;
    for (const std::vector<int32_t>& tokens : new_tokens) {
      for (const int32_t id : tokens) {
        ids.push_back(id);
        positions.push_back(lengths_[counts.size()]++);
      }
      counts.push_back(std::ssize(tokens));
      if (!tokens.empty()) offsets.push_back(std::ssize(ids));
    }
    cache_.begin_step(counts);
    PackedSequences packed{at::tensor(ids), at::tensor(positions), at::tensor(offsets)};
    if (!cache_.has_past()) packed.output_rows = packed.offsets.slice(0, 1) - 1;
    nn::ForwardContext context{.static_cache = &cache_};
    Tensors activations = model_.prepare(packed.tensors(), context);
    return runner_(model_.all_blocks(), std::move(activations), context).at(0).to(at::kCPU, at::kFloat).contiguous();
  }

 private:
  const Model& model_;
  const BlockRunner& runner_;
  nn::StaticKvCache cache_;
  std::vector<int64_t> lengths_;
};

}  // namespace

std::vector<Completion> complete(const Model& model, const BlockRunner& runner, const std::vector<Prompt>& prompts,
                                 const CompletionOptions& options) {
  kernels::Policy generating = Scoped<kernels::Policy>::current();
  generating.generates = true;
  const Scoped policy(generating);

  std::vector<int64_t> capacities;
  std::vector<std::vector<int32_t>> pending;
  for (const Prompt& prompt : prompts) {
    capacities.push_back(std::min(std::ssize(prompt.ids) + options.max_tokens, model.max_positions.value_or(0)));
    pending.push_back(prompt.ids);
  }
  IncrementalDecoder decoder(model, runner, capacities);
  std::vector<Completion> completions(prompts.size());
  while (!std::ranges::all_of(pending, &std::vector<int32_t>::empty)) {
    const at::Tensor logits = decoder.advance(pending);
    const float* row = logits.data_ptr<float>();
    for (size_t i = 0; i < prompts.size(); ++i) {
      if (std::exchange(pending[i], {}).empty()) continue;
      Completion& completion = completions[i];
      const int32_t id =
          options.sampling.choose({row, static_cast<size_t>(std::min(options.vocabulary, logits.size(1)))},
                                  prompts[i].random.uniform(std::ssize(completion.ids)));
      row += logits.size(1);
      completion.has_stopped = std::ranges::count(options.stop_ids, id) > 0;
      if (completion.has_stopped) continue;
      completion.ids.push_back(id);
      if (options.on_token) options.on_token(completion);
      if (std::ssize(prompts[i].ids) + std::ssize(completion.ids) < capacities[i]) pending[i] = {id};
    }
  }
  return completions;
}

}  // namespace stoker
