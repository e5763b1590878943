#pragma once

#include <optional>

#include "stoker/config/options.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"
#include "stoker/nn/transformer/rotary.h"

namespace stoker {

/// The variants of the architecture, by their `model_type` in transformers.
enum class LlamaFamily : uint8_t { kLlama, kMistral, kQwen2, kQwen3 };

inline std::vector<std::string> names_of(LlamaFamily /*unused*/) { return {"llama", "mistral", "qwen2", "qwen3"}; }

/// The decoder of Touvron et al. (2023) and its relatives, with the parameter names of transformers'
/// `LlamaForCausalLM`. It has RMSNorm, rotary positions, grouped-query attention and a gated MLP.
struct LlamaOptions {
  using Kind = Model;
  static constexpr auto kName = "llama";
  static constexpr auto kHelp =
      "A language model of the Llama family, which includes SmolLM2, Mistral, Qwen2 and Qwen3. init.from supplies the "
      "options that are not set";

  LlamaFamily family = LlamaFamily::kLlama;
  int64_t layers = 6;
  int64_t hidden = 384;
  std::optional<int64_t> heads;
  std::optional<int64_t> kv_heads;
  std::optional<int64_t> head_size;
  std::optional<int64_t> feed_forward;
  std::optional<int64_t> vocab_size;
  int64_t max_positions = 8192;
  bool tied = true;
  bool attention_bias = false;
  bool mlp_bias = false;
  std::optional<int64_t> window;
  int64_t full_layers = 0;
  nn::RotaryOptions rotary;
  double attention_dropout = 0;
  double norm_epsilon = 1e-5;
  double initializer_range = 0.02;

  void describe(Fields& fields);
  /// Fills in the dimensions that follow from `hidden`, and refuses options that the family does not have.
  void complete();
  std::unique_ptr<Model> build(const Model::Context& context) const;
  static std::shared_ptr<const CheckpointAdapter> adapter();
};

}  // namespace stoker
