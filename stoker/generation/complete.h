#pragma once

#include <functional>
#include <vector>

#include "stoker/generation/sampling.h"
#include "stoker/models/model.h"

namespace stoker {

/// A text for a language model to continue.
struct Prompt {
  std::vector<int32_t> ids;  ///< There must be at least one, and fewer than `Model::max_positions`.
  Random random{0};          ///< Draw i chooses token i of the continuation, so the other prompts have no effect on it.
};

struct Completion {
  std::vector<int32_t> ids;  ///< The new tokens, without the stop token.
  bool has_stopped = false;  ///< Whether the model wrote a stop token before it ran out of room.
};

struct CompletionOptions {
  int64_t max_tokens = 256;
  Sampling sampling;
  std::vector<int32_t> stop_ids;
  int64_t vocabulary = 0;  ///< The tokenizer's size. A model may have more logits than that, which are never chosen.
  /// If it is set, it is called with a completion each time that it has grown.
  std::function<void(const Completion&)> on_token;
};

/// Continues the prompts together, with a KV cache. The model must be in evaluation mode.
std::vector<Completion> complete(const Model& model, const BlockRunner& runner, const std::vector<Prompt>& prompts,
                                 const CompletionOptions& options);

}  // namespace stoker
