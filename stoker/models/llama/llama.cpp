#include "stoker/models/llama/llama.h"

#include "stoker/models/llama/adapter.h"
#include "stoker/models/llama/network.h"
#include "stoker/runtime/threads.h"

namespace stoker {

void LlamaOptions::describe(Fields& fields) {
  fields.add(
      "family", family,
      "The variant. qwen2 has biases on its queries, keys and values, and qwen3 normalises its queries and keys");
  fields.add("layers", layers, "The number of layers").at_least(1).at_most(1000);
  fields.add("hidden", hidden, "The width of a token's vector").at_least(2).at_most(65536);
  fields.add("heads", heads, "The number of attention heads. By default it is hidden / 64").at_least(1).at_most(4096);
  fields.add("kv_heads", kv_heads, "The number of key and value heads, which must divide heads. By default it is heads")
      .at_least(1);
  fields.add("head_size", head_size, "The width of a head, which must be even. By default it is hidden / heads")
      .at_least(2)
      .at_most(4096);
  fields.add("feed_forward", feed_forward, "The width inside each layer's MLP. By default it is about 8 / 3 × hidden")
      .at_least(1)
      .at_most(1 << 20);
  fields.add("vocab_size", vocab_size, "The rows of the embedding table. By default, the tokenizer's number of tokens")
      .at_least(1)
      .at_most(1 << 24);
  fields.add("max_positions", max_positions, "The most tokens that a text may have").at_least(2);
  fields.add("tied", tied, "Whether the head shares the embedding table");
  fields.add("attention_bias", attention_bias, "Whether attention's four projections have biases, for llama and qwen3");
  fields.add("mlp_bias", mlp_bias, "Whether the MLP's projections have biases, for llama");
  fields.add("window", window, "How many of the latest tokens attention sees, for mistral and qwen. none sees them all")
      .or_word("none")
      .at_least(1)
      .at_most(1 << 30);
  fields.add("full_layers", full_layers, "How many of the first layers have no window, for qwen").at_least(0);
  fields.add("rotary", rotary, "");
  fields.add("attention_dropout", attention_dropout, "The dropout rate of the attention probabilities. 0 turns it off")
      .at_least(0)
      .below(1);
  fields.add("norm_epsilon", norm_epsilon, "The constant that RMSNorm adds to the mean square").above(0);
  fields.add("initializer_range", initializer_range, "The standard deviation of the initial weights").above(0);
}

void LlamaOptions::complete() {
  const int64_t head_count = heads.value_or(std::max<int64_t>(1, hidden / 64));
  const int64_t groups = kv_heads.value_or(head_count);
  const int64_t size = head_size.value_or(hidden / head_count);
  if (!head_size && hidden % head_count != 0)
    throw OptionError("heads", "must divide hidden, which is {}, unless head_size is set; got {}", hidden, head_count);
  if (head_count % groups != 0) throw OptionError("kv_heads", "must divide the {} heads; got {}", head_count, groups);
  if (size % 2 != 0) throw OptionError("head_size", "must be even for rotary positions; got {}", size);
  std::tie(heads, kv_heads, head_size) = std::tie(head_count, groups, size);
  feed_forward = feed_forward.value_or(64 * ceil_div(8 * hidden / 3, 64));

  // transformers could not load an export that had one of these.
  const auto refuse = [&](bool is_wrong, const char* key, const char* families) {
    if (is_wrong)
      throw OptionError(key, "needs the family {}; got {}", families, names_of(family)[static_cast<size_t>(family)]);
  };
  refuse(attention_bias && family != LlamaFamily::kLlama && family != LlamaFamily::kQwen3, "attention_bias",
         "llama or qwen3");
  refuse(mlp_bias && family != LlamaFamily::kLlama, "mlp_bias", "llama");
  refuse(window && family == LlamaFamily::kLlama, "window", "mistral, qwen2 or qwen3");
  refuse(full_layers > 0 && family < LlamaFamily::kQwen2, "full_layers", "qwen2 or qwen3");
}

std::unique_ptr<Model> LlamaOptions::build(const Model::Context& context) const {
  LlamaOptions completed = *this;
  completed.complete();
  std::unique_ptr<Model> model = llama::build_network(completed, context);
  model->import_rules = llama::import_rules(tied);
  return model;
}

std::shared_ptr<const CheckpointAdapter> LlamaOptions::adapter() { return llama::make_adapter(); }

}  // namespace stoker
