#include "stoker/models/llama/adapter.h"

#include <algorithm>

#include "stoker/models/language_model.h"
#include "stoker/models/llama/llama.h"

namespace stoker::llama {
namespace {

constexpr std::array<ConfigKey, 15> kConfigKeys{{
    {"family", "model_type"},
    {"layers", "num_hidden_layers"},
    {"hidden", "hidden_size"},
    {"heads", "num_attention_heads"},
    {"kv_heads", "num_key_value_heads"},
    {"head_size", "head_dim"},
    {"feed_forward", "intermediate_size"},
    {"vocab_size", "vocab_size"},
    {"max_positions", "max_position_embeddings"},
    {"tied", "tie_word_embeddings"},
    {"attention_bias", "attention_bias"},
    {"mlp_bias", "mlp_bias"},
    {"attention_dropout", "attention_dropout"},
    {"norm_epsilon", "rms_norm_eps"},
    {"initializer_range", "initializer_range"},
}};

constexpr std::array<ConfigKey, 9> kRotaryKeys{{
    {"theta", "rope_theta"},
    {"scaling", "rope_type"},
    {"factor", "factor"},
    {"original_positions", "original_max_position_embeddings"},
    {"low_freq_factor", "low_freq_factor"},
    {"high_freq_factor", "high_freq_factor"},
    {"beta_fast", "beta_fast"},
    {"beta_slow", "beta_slow"},
    {"attention_factor", "attention_factor"},
}};

constexpr auto kRemedy = "Choose a plain Llama, Mistral, Qwen2 or Qwen3 model";

bool is_qwen(const Json& family) { return family == "qwen2" || family == "qwen3"; }

/// Returns the config with transformers' defaults for the keys that it lacks, wherever those differ from Stoker's.
ModelConfig with_defaults(const ModelConfig& given) {
  const Json family = given.json.value("model_type", Json());
  Json json = {{"tie_word_embeddings", false}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 2048}};
  if (family != "llama") json.update({{"sliding_window", 4096}, {"max_position_embeddings", 32768}});
  if (family == "mistral") json["num_key_value_heads"] = 8;
  if (is_qwen(family)) json.update({{"num_key_value_heads", 32}, {"max_window_layers", 28}});
  if (family == "qwen3") json["head_dim"] = 128;
  json.update(given.json);
  // transformers ignores these keys in the families that lack them.
  if (family != "llama") json.erase("mlp_bias");
  if (family == "mistral" || family == "qwen2") json.erase("attention_bias");
  if (family == "llama" || (is_qwen(family) && json.value("use_sliding_window", Json()) != true))
    json.erase("sliding_window");
  return {json, given.place};
}

Value rotary_options(const ModelConfig& config) {
  ModelConfig rotary{{{"rope_theta", config.json.value("rope_theta", Json())}}, config.place};
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (const Json given = config.json.value(key, Json()); given.is_object()) rotary.json.update(given);
  }
  Json& json = rotary.json;
  const Json type = json.value("rope_type", json.value("type", Json("default")));
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn")
    throw InputError("{}: rope_type must be default, linear, llama3 or yarn; got {:.100}. {}", config.place, dump(type),
                     kRemedy);
  json["rope_type"] = type == "default" ? Json("none") : type;
  if (type != "default" && !json.value("factor", Json()).is_number())
    throw InputError("{}: the rope_type {} needs a factor. {}", config.place, dump(type), kRemedy);
  if (type == "yarn" && json.value("original_max_position_embeddings", Json()).is_null())
    json["original_max_position_embeddings"] = config.json.at("max_position_embeddings");
  rotary.expect({{"partial_rotary_factor", 1}, {"truncate", true}, {"mscale", 1}, {"mscale_all_dim", 0}}, kRemedy);
  return options_in(rotary, kRotaryKeys);
}

/// Returns how many of a Qwen model's first layers have no window.
Json full_layers(const ModelConfig& config) {
  const Json types = config.json.value("layer_types", Json());
  if (!types.is_array()) return config.json.at("max_window_layers");
  const auto first_window = std::ranges::find_if(types, [](const Json& type) { return type != "full_attention"; });
  if (std::any_of(first_window, types.end(), [](const Json& type) { return type != "sliding_attention"; }))
    throw InputError("{}: layer_types must be full_attention and then only sliding_attention. {}", config.place,
                     kRemedy);
  return first_window - types.begin();
}

Json rope_scaling(const Json& rotary) {
  const Json& type = rotary.at("scaling");
  if (type == "none") return nullptr;
  Json scaling = {{"rope_type", type}, {"factor", rotary.at("factor").get<double>()}};
  if (type != "linear") scaling["original_max_position_embeddings"] = rotary.at("original_positions");
  for (const char* key : type == "llama3" ? std::vector{"low_freq_factor", "high_freq_factor"}
                                          : std::vector{"beta_fast", "beta_slow", "attention_factor"}) {
    if (type != "linear" && rotary.at(key).is_number()) scaling[key] = rotary.at(key).get<double>();
  }
  return scaling;
}

class Adapter final : public CheckpointAdapter {
 public:
  std::vector<std::string> architectures() const override { return {"llama", "mistral", "qwen2", "qwen3"}; }

  bool recognizes(const ModelConfig& config) const override {
    return std::ranges::any_of(names_of(LlamaFamily()), [&](const std::string& name) {
      return config.json.value("model_type", Json()) == name;
    });
  }

  bool leaves_architecture_open(const Source& model) const override { return lacks_an_option<LlamaOptions>(model); }

  Value options_from(const ModelConfig& given) const override {
    if (given.json.empty()) return Value::map();
    if (!recognizes(given)) given.expect({{"model_type", "llama"}}, kRemedy);
    ModelConfig config = with_defaults(given);
    config.expect({{"hidden_act", "silu"}, {"partial_rotary_factor", 1}}, kRemedy);
    for (const char* key : {"quantization_config", "auto_map"}) {
      if (config.json.contains(key)) throw InputError("{}: {} is not supported. {}", config.place, key, kRemedy);
    }
    Value options = options_in(config, kConfigKeys);
    options.set("rotary", rotary_options(config));
    if (config.json.value("sliding_window", Json()).is_null()) return options;
    config.json["full_layers"] = is_qwen(config.json.at("model_type")) ? full_layers(config) : Json(0);
    merge(options,
          options_in(config, std::array<ConfigKey, 2>{{{"window", "sliding_window"}, {"full_layers", "full_layers"}}}));
    return options;
  }

  std::vector<std::string> fixed_options() const override { return {"heads", "kv_heads", "tied"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    const Json& model = recipe.at("model");
    const std::string family = model.at("family");
    std::string name = family + "ForCausalLM";
    name.front() = static_cast<char>(std::toupper(name.front()));
    Json config = {{"architectures", {name}}, {"hidden_act", "silu"}};
    for (const auto& [option, key] : kConfigKeys) config[key] = model.at(option);
    for (const char* key : {"attention_dropout", "rms_norm_eps", "initializer_range"})
      config[key] = config[key].get<double>();
    config["rope_theta"] = model.at("rotary").at("theta").get<double>();
    config["rope_scaling"] = rope_scaling(model.at("rotary"));
    const bool has_window = model.at("window").is_number();
    if (family != "llama") config["sliding_window"] = has_window ? model.at("window") : Json();
    if (is_qwen(family))
      config.update({{"use_sliding_window", has_window}, {"max_window_layers", model.at("full_layers")}});
    return language_model::export_files(config, recipe, schema);
  }
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

ImportRules import_rules(bool is_tied) {
  const auto rename = [is_tied](const std::string& name) -> std::string {
    if (name.ends_with("rotary_emb.inv_freq") || (is_tied && name == "lm_head.weight")) return "";
    const bool lacks_prefix =
        name.starts_with("layers.") || name.starts_with("embed_tokens.") || name.starts_with("norm.");
    return lacks_prefix ? "model." + name : name;
  };
  return {.rename = rename, .token_table = "model.embed_tokens.weight"};
}

}  // namespace stoker::llama
