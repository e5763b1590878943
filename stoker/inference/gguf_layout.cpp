#include "stoker/inference/gguf_layout.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "stoker/base/error.h"

namespace stoker {
namespace {

/// An object in a `config.json`. A setting that is null counts as absent.
class GgufSettings {
 public:
  GgufSettings(Json object, std::string prefix) : object_(std::move(object)), prefix_(std::move(prefix)) {}

  bool mentions(const std::string& key) const { return object_.contains(key); }
  bool has(const std::string& key) const { return mentions(key) && !object_[key].is_null(); }
  Json get(const std::string& key, const Json& otherwise = {}) const { return has(key) ? object_[key] : otherwise; }
  bool flag(const std::string& key, bool otherwise = false) const { return get(key, otherwise) == true; }

  int64_t size(const std::string& key, const Json& otherwise = {}, int64_t most = 1 << 28) const {
    const Json value = get(key, otherwise);
    if (!value.is_number_integer() || value < 1 || value > most)
      refuse(key, fmt::format("a whole number from 1 to {}", most));
    return value.get<int64_t>();
  }

  double positive(const std::string& key, const Json& otherwise = {}) const {
    const Json value = get(key, otherwise);
    if (!value.is_number() || value <= 0 || value > 1e30) refuse(key, "a positive number");
    return value.get<double>();
  }

  /// Throws if the setting is present and is not `needed`.
  void expect(const std::string& key, const Json& needed) const {
    if (get(key, needed) != needed) refuse(key, dump(needed));
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view needed) const {
    throw InputError("config.json: {}{} must be {} for llama.cpp; got {:.100}. Export the model as safetensors instead",
                     prefix_, key, needed, dump(get(key)));
  }

 private:
  Json object_;
  std::string prefix_;
};

/// Builds the layout of one model.
class GgufLayoutBuilder {
 public:
  explicit GgufLayoutBuilder(const Json& config) : config_(config, ""), type_(config_.get("model_type")) {}

  GgufLayout build() && {
    if (type_ != "llama" && type_ != "mistral" && type_ != "qwen2" && type_ != "qwen3" && type_ != "gpt2")
      config_.refuse("model_type", "llama, mistral, qwen2, qwen3 or gpt2");
    architecture_ = type_ == "mistral" ? "llama" : type_.get<std::string>();
    layout_.metadata["general.architecture"] = architecture_;
    layout_.vocabulary_size = config_.size("vocab_size");
    if (type_ == "gpt2") {
      add_gpt2();
    } else {
      add_llama_like();
    }
    return std::move(layout_);
  }

 private:
  /// llama.cpp has room for this many layers.
  static constexpr int64_t kMaxLayers = 512;

  void set(std::string_view key, GgufValue value) {
    layout_.metadata[fmt::format("{}.{}", architecture_, key)] = std::move(value);
  }
  /// Sets a key to a size, and returns that size.
  int64_t set_size(std::string_view key, int64_t size) {
    set(key, static_cast<uint32_t>(size));
    return size;
  }
  void set_real(std::string_view key, double number) { set(key, static_cast<float>(number)); }

  /// Adds a module's weight, and its bias if it has one. The names in `weight` lack those endings.
  void add(GgufLayout::Tensor weight, bool has_bias = false) {
    const GgufLayout::Tensor bias{.name = weight.name + ".bias",
                                  .source = weight.source + ".bias",
                                  .shape = {weight.shape.front()},
                                  .interleaved_head = weight.interleaved_head,
                                  .stays_f32 = true};
    weight.name += ".weight";
    weight.source += ".weight";
    weight.stays_f32 |= weight.shape.size() == 1;
    layout_.tensors.push_back(std::move(weight));
    if (has_bias) layout_.tensors.push_back(bias);
  }

  void add_gpt2() {
    if (config_.get("activation_function") != "gelu_pytorch_tanh") config_.expect("activation_function", "gelu_new");
    config_.expect("scale_attn_weights", true);
    config_.expect("scale_attn_by_inverse_layer_idx", false);
    config_.expect("add_cross_attention", false);
    const int64_t width = set_size("embedding_length", config_.size("n_embd"));
    const int64_t inner = set_size("feed_forward_length", config_.size("n_inner", 4 * width));
    const int64_t positions = set_size("context_length", config_.size("n_positions"));
    const int64_t layers = set_size("block_count", config_.size("n_layer", {}, kMaxLayers));
    if (width % set_size("attention.head_count", config_.size("n_head")) != 0)
      config_.refuse("n_head", "a divisor of n_embd");
    set_real("attention.layer_norm_epsilon", config_.positive("layer_norm_epsilon", 1e-5));

    add({"token_embd", "transformer.wte", {layout_.vocabulary_size, width}});
    add({.name = "position_embd", .source = "transformer.wpe", .shape = {positions, width}, .stays_f32 = true});
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto add_part = [&](std::string_view name, std::string_view source, const std::vector<int64_t>& shape) {
        add({fmt::format("blk.{}.{}", layer, name), fmt::format("transformer.h.{}.{}", layer, source), shape,
             /*is_transposed=*/shape.size() == 2},
            /*has_bias=*/true);
      };
      add_part("attn_norm", "ln_1", {width});
      add_part("attn_qkv", "attn.c_attn", {3 * width, width});
      add_part("attn_output", "attn.c_proj", {width, width});
      add_part("ffn_norm", "ln_2", {width});
      add_part("ffn_up", "mlp.c_fc", {inner, width});
      add_part("ffn_down", "mlp.c_proj", {width, inner});
    }
    add({"output_norm", "transformer.ln_f", {width}}, /*has_bias=*/true);
    if (!config_.flag("tie_word_embeddings", true)) add({"output", "lm_head", {layout_.vocabulary_size, width}});
  }

  void add_llama_like() {
    config_.expect("hidden_act", "silu");
    const int64_t width = set_size("embedding_length", config_.size("hidden_size"));
    const int64_t inner = set_size("feed_forward_length", config_.size("intermediate_size"));
    const int64_t positions = set_size("context_length", config_.size("max_position_embeddings"));
    const int64_t layers = set_size("block_count", config_.size("num_hidden_layers", {}, kMaxLayers));
    const int64_t heads = set_size("attention.head_count", config_.size("num_attention_heads"));
    const int64_t kv_heads = set_size("attention.head_count_kv", config_.size("num_key_value_heads", heads));
    const int64_t head = config_.size("head_dim", type_ == "qwen3" ? 128 : width / heads, 1 << 16);
    if (heads % kv_heads != 0) config_.refuse("num_key_value_heads", "a divisor of num_attention_heads");
    if (head % 2 != 0) config_.refuse("head_dim", "even");
    if (type_ == "qwen2" && heads * head != width) config_.refuse("head_dim", "hidden_size / num_attention_heads");
    if (type_ == "qwen3") config_.expect("attention_bias", false);
    for (const auto* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"})
      set_size(key, head);
    set_size("vocab_size", layout_.vocabulary_size);
    set_real("attention.layer_norm_rms_epsilon", config_.positive("rms_norm_eps", 1e-6));
    check_window(positions, layers);
    add_rope(head, positions);

    const bool is_llama = architecture_ == "llama";
    const bool has_output_bias = is_llama && config_.flag("attention_bias");
    const bool has_qkv_bias = has_output_bias || type_ == "qwen2";
    const bool has_mlp_bias = is_llama && config_.flag("mlp_bias");
    add({"token_embd", "model.embed_tokens", {layout_.vocabulary_size, width}});
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto add_part = [&](std::string_view name, std::string_view source, const std::vector<int64_t>& shape,
                                bool has_bias = false, int64_t interleaved_head = 0) {
        add({fmt::format("blk.{}.{}", layer, name), fmt::format("model.layers.{}.{}", layer, source), shape,
             /*is_transposed=*/false, interleaved_head},
            has_bias);
      };
      add_part("attn_norm", "input_layernorm", {width});
      add_part("attn_q", "self_attn.q_proj", {heads * head, width}, has_qkv_bias, is_llama ? head : 0);
      add_part("attn_k", "self_attn.k_proj", {kv_heads * head, width}, has_qkv_bias, is_llama ? head : 0);
      add_part("attn_v", "self_attn.v_proj", {kv_heads * head, width}, has_qkv_bias);
      add_part("attn_output", "self_attn.o_proj", {width, heads * head}, has_output_bias);
      if (type_ == "qwen3") {
        add_part("attn_q_norm", "self_attn.q_norm", {head});
        add_part("attn_k_norm", "self_attn.k_norm", {head});
      }
      add_part("ffn_norm", "post_attention_layernorm", {width});
      add_part("ffn_gate", "mlp.gate_proj", {inner, width}, has_mlp_bias);
      add_part("ffn_up", "mlp.up_proj", {inner, width}, has_mlp_bias);
      add_part("ffn_down", "mlp.down_proj", {width, inner}, has_mlp_bias);
    }
    add({"output_norm", "model.norm", {width}});
    if (!config_.flag("tie_word_embeddings")) add({"output", "lm_head", {layout_.vocabulary_size, width}});
  }

  /// Throws if a layer has a window that is shorter than the context. In these architectures, llama.cpp has none.
  void check_window(int64_t positions, int64_t layers) const {
    bool is_used = type_ == "mistral";
    if (architecture_ != "llama" && config_.flag("use_sliding_window")) {
      const Json types = config_.get("layer_types");
      is_used = types.is_array() ? std::ranges::any_of(types, [](const Json& type) { return type != "full_attention"; })
                                 : config_.get("max_window_layers", 28) < layers;
    }
    // transformers takes an absent window to be 4,096 tokens long, and a null one to be off.
    if (!is_used || (config_.mentions("sliding_window") && !config_.has("sliding_window"))) return;
    if (config_.size("sliding_window", 4096) < positions)
      config_.refuse("sliding_window", fmt::format("null, or at least max_position_embeddings ({}),", positions));
  }

  void add_rope(int64_t head, int64_t positions) {
    // Version 5 of transformers keeps the base and the scaling together, in rope_parameters.
    const std::string key = config_.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
    const GgufSettings rope(config_.get(key), key + ".");
    config_.expect("partial_rotary_factor", 1);
    rope.expect("partial_rotary_factor", 1);
    const double base = rope.positive("rope_theta", config_.positive("rope_theta", 10'000));
    set_real("rope.freq_base", base);

    const Json type = rope.get("rope_type", rope.get("type", "default"));
    if (type == "linear") {
      set("rope.scaling.type", std::string("linear"));
      set_real("rope.scaling.factor", rope.positive("factor"));
    } else if (type == "yarn") {
      add_yarn(rope, positions);
    } else if (type == "llama3" && architecture_ == "llama") {
      add_llama3_divisors(rope, base, head);
    } else if (type != "default") {
      rope.refuse(rope.has("rope_type") ? "rope_type" : "type",
                  architecture_ == "llama" ? "default, linear, llama3 or yarn" : "default, linear or yarn");
    }
  }

  /// llama.cpp has the constants that YaRN's paper recommends (arXiv:2309.00071), and a file cannot change them.
  void add_yarn(const GgufSettings& rope, int64_t positions) {
    const int64_t original = rope.size("original_max_position_embeddings", positions);
    const double factor = rope.positive("factor", static_cast<double>(positions) / static_cast<double>(original));
    if (factor < 1) rope.refuse("factor", "at least 1");
    rope.expect("beta_fast", 32);
    rope.expect("beta_slow", 1);
    rope.expect("truncate", true);
    if (rope.has("mscale_all_dim")) rope.expect("mscale", nullptr);
    const double usual = 1 + 0.1 * std::log(factor);
    if (std::abs(rope.positive("attention_factor", usual) - usual) > 1e-6) rope.refuse("attention_factor", "null");
    set("rope.scaling.type", std::string("yarn"));
    set_real("rope.scaling.factor", factor);
    set_size("rope.scaling.original_context_length", original);
  }

  /// Llama 3 divides a frequency by `factor` if it makes few turns in the original context, keeps it if it makes many,
  /// and blends the two results in between.
  void add_llama3_divisors(const GgufSettings& rope, double base, int64_t head) {
    const double factor = rope.positive("factor");
    const double few = rope.positive("low_freq_factor");
    const double many = rope.positive("high_freq_factor");
    if (many <= few) rope.refuse("high_freq_factor", "above low_freq_factor");
    const auto original = static_cast<double>(rope.size("original_max_position_embeddings"));
    for (int64_t i = 0; i < head; i += 2) {
      const double frequency = std::pow(base, -static_cast<double>(i) / static_cast<double>(head));
      const double kept = std::clamp((original * frequency / (2 * std::numbers::pi) - few) / (many - few), 0.0, 1.0);
      layout_.rope_divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
    }
  }

  GgufSettings config_;
  Json type_;
  std::string architecture_;
  GgufLayout layout_;
};

}  // namespace

GgufLayout GgufLayout::of(const Json& config) { return GgufLayoutBuilder(config).build(); }

}  // namespace stoker
