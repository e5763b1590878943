#include "stoker/models/gpt2/adapter.h"

#include "stoker/models/gpt2/gpt2.h"
#include "stoker/models/language_model.h"

namespace stoker::gpt2 {
namespace {

constexpr std::array<ConfigKey, 11> kConfigKeys{{
    {"layers", "n_layer"},
    {"hidden", "n_embd"},
    {"heads", "n_head"},
    {"feed_forward", "n_inner"},
    {"vocab_size", "vocab_size"},
    {"max_positions", "n_positions"},
    {"dropout", "resid_pdrop"},
    {"embedding_dropout", "embd_pdrop"},
    {"attention_dropout", "attn_pdrop"},
    {"norm_epsilon", "layer_norm_epsilon"},
    {"initializer_range", "initializer_range"},
}};

/// Returns the settings that Stoker's GPT-2 always has.
Json fixed_settings() {
  return {{"model_type", "gpt2"},         {"activation_function", "gelu_new"},
          {"scale_attn_weights", true},   {"scale_attn_by_inverse_layer_idx", false},
          {"add_cross_attention", false}, {"tie_word_embeddings", true}};
}

class Adapter final : public CheckpointAdapter {
 public:
  std::vector<std::string> architectures() const override { return {"gpt2"}; }

  bool recognizes(const ModelConfig& config) const override {
    return config.json.value("model_type", Json()) == "gpt2";
  }
  bool leaves_architecture_open(const Source& model) const override { return lacks_an_option<Gpt2Options>(model); }

  Value options_from(const ModelConfig& config) const override {
    config.expect(fixed_settings(), "Choose a plain GPT-2 model");
    return options_in(config, kConfigKeys);
  }

  std::vector<std::string> fixed_options() const override { return {"heads"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    Json config = fixed_settings();
    config["architectures"] = {"GPT2LMHeadModel"};
    for (const auto& [option, key] : kConfigKeys) config[key] = recipe.at("model").at(option);
    for (const auto& [option, key] : std::span(kConfigKeys).last(5)) config[key] = config[key].get<double>();
    return language_model::export_files(config, recipe, schema);
  }
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

ImportRules import_rules() {
  const auto rename = [](const std::string& name) -> std::string {
    // Older files hold the causal mask, under the names of biases.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name == "lm_head.weight") return "";
    return name.starts_with("transformer.") ? name : "transformer." + name;
  };
  return {.rename = rename, .token_table = "transformer.wte.weight"};
}

}  // namespace stoker::gpt2
