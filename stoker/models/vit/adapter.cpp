#include "stoker/models/vit/adapter.h"

#include <cmath>
#include <cstring>
#include <regex>

#include "stoker/base/log.h"
#include "stoker/data/images/preprocessing.h"

namespace stoker::vit {
namespace {

constexpr std::array<ConfigKey, 10> kConfigKeys{{
    {"layers", "num_hidden_layers"},
    {"hidden", "hidden_size"},
    {"heads", "num_attention_heads"},
    {"feed_forward", "intermediate_size"},
    {"patch_size", "patch_size"},
    {"dropout", "hidden_dropout_prob"},
    {"attention_dropout", "attention_probs_dropout_prob"},
    {"qkv_bias", "qkv_bias"},
    {"norm_epsilon", "layer_norm_eps"},
    {"initializer_range", "initializer_range"},
}};

/// The arguments of timm's `VisionTransformer` that its `model_args` may change.
constexpr std::array<ConfigKey, 5> kTimmKeys{{{"layers", "depth"},
                                              {"hidden", "embed_dim"},
                                              {"heads", "num_heads"},
                                              {"patch_size", "patch_size"},
                                              {"qkv_bias", "qkv_bias"}}};
/// The arguments that the data decides, and those that affected only the earlier training.
constexpr std::array kOtherTimmKeys{"img_size", "in_chans", "num_classes", "drop_rate", "drop_path_rate"};

constexpr auto kRemedy = "Choose a plain ViT with a class token, such as timm's vit_base_patch16_224";

/// Returns the size and the patch size in the name of a plain ViT of timm's, such as vit_base_patch16_224.
std::optional<std::pair<std::string, std::string>> parse_timm_name(const ModelConfig& config) {
  static const std::regex kPlain(R"((?:vit|deit)_(tiny|small|base|large)_patch(\d{1,3})_\d{1,4})");
  const Json architecture = config.json.value("architecture", Json());
  const std::string name = architecture.is_string() ? architecture.get<std::string>().substr(0, 100) : "";
  std::smatch match;
  if (!std::regex_match(name, match, kPlain)) return std::nullopt;
  return std::pair(match.str(1), match.str(2));
}

Value options_from_timm(const ModelConfig& config) {
  const auto name = parse_timm_name(config);
  if (!name)
    throw InputError("{}: Stoker does not have the architecture {:.100}. {}", config.place,
                     dump(config.json["architecture"]), kRemedy);
  config.expect({{"global_pool", "token"}}, kRemedy);
  const Json arguments = config.json.value("model_args", Json());
  for (const auto& [key, value] : arguments.items()) {
    if (key == "global_pool" && value == "token") continue;
    if (std::ranges::count(kTimmKeys, key, &ConfigKey::key) + std::ranges::count(kOtherTimmKeys, key) == 0)
      throw InputError("{}: Stoker's ViT does not have the setting model_args.{:.100}. {}", config.place, key, kRemedy);
  }
  Value options = Value::map();
  options.set("size", Value::scalar(name->first));
  options.set("patch_size", Value::scalar(name->second));
  options.set("heads",
              Value::scalar(
                  std::map<std::string, std::string>{{"tiny", "3"}, {"small", "6"}, {"base", "12"}, {"large", "16"}}.at(
                      name->first)));
  options.set("norm_epsilon", Value::scalar("1e-6"));
  if (arguments.is_object()) merge(options, options_in({arguments, config.place}, kTimmKeys));
  for (Value& option : options.items) option.origin.place = config.place;
  return options;
}

Value options_from_dinov2(const ModelConfig& config) {
  config.expect({{"hidden_act", "gelu"}, {"use_swiglu_ffn", false}}, "Choose the small, base or large DINOv2");
  ModelConfig completed{{{"num_attention_heads", 12}, {"patch_size", 14}, {"hidden_size", 768}, {"mlp_ratio", 4}},
                        config.place};
  Json& settings = completed.json;
  settings.update(config.json);
  if (settings["hidden_size"].is_number() && settings["mlp_ratio"].is_number())
    settings["intermediate_size"] =
        std::round(settings["hidden_size"].get<double>() * settings["mlp_ratio"].get<double>());
  Value options = options_in(completed, kConfigKeys);
  options.set("family", Value::scalar("dinov2"));
  return options;
}

/// Turns the configuration of a ViT into that of DINOv2.
void rewrite_for_dinov2(Json& config) {
  const auto [hidden, features] = std::pair<int64_t, int64_t>(config["hidden_size"], config["intermediate_size"]);
  const Json ratio = features % hidden == 0
                         ? Json(features / hidden)
                         : Json((static_cast<double>(features) + 0.25) / static_cast<double>(hidden));
  config.update({{"architectures", {"Dinov2ForImageClassification"}},
                 {"model_type", "dinov2"},
                 {"mlp_ratio", ratio},
                 {"use_mask_token", false}});
  config.erase("intermediate_size");
}

class Adapter final : public CheckpointAdapter {
 public:
  std::vector<std::string> architectures() const override { return {"vit", "dinov2"}; }

  bool recognizes(const ModelConfig& config) const override {
    const Json type = config.json.value("model_type", Json());
    return type == "vit" || type == "dinov2" || parse_timm_name(config);
  }

  bool leaves_architecture_open(const Source& model) const override { return model.at("size").value.is_null(); }

  Value options_from(const ModelConfig& config) const override {
    if (config.json.empty()) return Value::map();
    if (config.json.contains("architecture")) return options_from_timm(config);
    if (config.json.value("model_type", Json()) == "dinov2") return options_from_dinov2(config);
    config.expect({{"model_type", "vit"}, {"hidden_act", "gelu"}, {"pruned_heads", Json::object()}}, kRemedy);
    ModelConfig with_defaults{{{"num_attention_heads", 12}, {"layer_norm_eps", 1e-12}},
                              config.place};  // transformers' own.
    with_defaults.json.update(config.json);
    if (Json& patch = with_defaults.json["patch_size"]; patch.is_array() && patch.size() == 2 && patch[0] == patch[1])
      patch = Json(patch[0]);
    return options_in(with_defaults, kConfigKeys);
  }

  std::vector<std::string> fixed_options() const override { return {"family", "heads", "norm_epsilon"}; }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    const ImageSchema images = ImageSchema::from(schema);
    const auto [height, width] = images.train_size;
    Json config = {{"architectures", {"ViTForImageClassification"}},
                   {"model_type", "vit"},
                   {"hidden_act", "gelu"},
                   {"image_size", height == width ? Json(height) : Json{height, width}},
                   {"num_channels", images.channels}};
    for (const auto& [option, key] : kConfigKeys) config[key] = recipe.at("model").at(option);
    for (const char* key :
         {"hidden_dropout_prob", "attention_probs_dropout_prob", "layer_norm_eps", "initializer_range"})
      config[key] = config[key].get<double>();  // transformers takes 0.0, but not 0.
    describe_head(config, schema);
    if (recipe.at("model").at("family") == "dinov2") rewrite_for_dinov2(config);

    ExportFiles files;
    const Json transforms = recipe.at("data").value("transforms", Json::object()).value("eval", Json::array());
    if (const Json processor = image_processor_config(transforms, images); !processor.is_null()) {
      files["preprocessor_config.json"] = dump(processor, 2) + "\n";
    } else {
      config.update({{"train_size", {height, width}}, {"transforms", transforms}});
      log::info(
          "transformers has no image processor for data.transforms.eval, so the export has no "
          "preprocessor_config.json. Its config.json lists the transforms");
    }
    files["config.json"] = dump(config, 2) + "\n";
    return files;
  }
};

/// The names of a layer's modules in a checkpoint, and in transformers 5 once it has loaded one.
constexpr std::array<std::pair<const char*, const char*>, 6> kLoadedNames{{
    {"attention.attention.query", "attention.q_proj"},
    {"attention.attention.key", "attention.k_proj"},
    {"attention.attention.value", "attention.v_proj"},
    {"attention.output.dense", "attention.o_proj"},
    {"intermediate.dense", "mlp.fc1"},
    {"output.dense", "mlp.fc2"},
}};

std::string loaded_name(std::string name) {
  static const std::regex kLayer(R"(^vit\.encoder\.layer\.)");
  for (const auto& [saved, loaded] : kLoadedNames) {
    if (const size_t at = name.find(saved); at != std::string::npos) name.replace(at, std::strlen(saved), loaded);
  }
  return std::regex_replace(name, kLayer, "vit.layers.");
}

std::string saved_name(std::string name) {
  static const std::regex kLayer(R"(^(vit\.)?layers\.)");
  if (!std::regex_search(name, kLayer)) return name;
  for (const auto& [saved, loaded] : kLoadedNames) {
    if (const size_t at = name.find(loaded); at != std::string::npos) name.replace(at, std::strlen(loaded), saved);
  }
  return std::regex_replace(name, kLayer, "vit.encoder.layer.");
}

/// Maps timm's names, and those of transformers' bare `ViTModel`, to those of `ViTForImageClassification`.
std::string current_name(std::string name) {
  static const std::array<std::pair<std::regex, const char*>, 12> kRenamings{{
      {std::regex(R"(^cls_token$)"), "embeddings.cls_token"},
      {std::regex(R"(^pos_embed$)"), "embeddings.position_embeddings"},
      {std::regex(R"(^patch_embed\.proj\.)"), "embeddings.patch_embeddings.projection."},
      {std::regex(R"(^blocks\.(\d+)\.norm1\.)"), "encoder.layer.$1.layernorm_before."},
      {std::regex(R"(^blocks\.(\d+)\.attn\.qkv\.)"), "encoder.layer.$1.attention.attention.qkv."},
      {std::regex(R"(^blocks\.(\d+)\.attn\.proj\.)"), "encoder.layer.$1.attention.output.dense."},
      {std::regex(R"(^blocks\.(\d+)\.norm2\.)"), "encoder.layer.$1.layernorm_after."},
      {std::regex(R"(^blocks\.(\d+)\.mlp\.fc1\.)"), "encoder.layer.$1.intermediate.dense."},
      {std::regex(R"(^blocks\.(\d+)\.mlp\.fc2\.)"), "encoder.layer.$1.output.dense."},
      {std::regex(R"(^norm\.)"), "layernorm."},
      {std::regex(R"(^head\.)"), "classifier."},
      {std::regex(R"(^(embeddings|encoder|layernorm|pooler)\.)"), "vit.$1."},
  }};
  for (const auto& [old, current] : kRenamings) name = std::regex_replace(name, old, current);
  return saved_name(name);
}

/// In DINOv2, transformers 5 renames only the attention's modules when it loads them.
std::string renamed_in_dinov2(bool to_loaded, std::string name) {
  for (auto [from, to] : std::span(kLoadedNames).first(4)) {
    if (!to_loaded) std::swap(from, to);
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, std::strlen(from), to);
  }
  return name;
}

/// The mask token serves only DINOv2's pre-training.
std::string current_dinov2_name(const std::string& name) {
  static const std::regex kInEncoder(R"(^(embeddings|encoder|layernorm)\.)");
  return name.ends_with("mask_token")
             ? ""
             : renamed_in_dinov2(/*to_loaded=*/false, std::regex_replace(name, kInEncoder, "dinov2.$1."));
}

/// timm keeps the query, key and value projections as one tensor, stacked along the first dimension.
void split_fused_projections(TensorSources& tensors) {
  constexpr std::string_view kFused = ".qkv.";
  for (const auto& [name, fused] : TensorSources(tensors)) {
    const size_t place = name.find(kFused);
    if (place == std::string::npos || fused.shape.empty() || fused.shape.front() % 3 != 0) continue;
    std::vector<int64_t> shape = fused.shape;
    shape.front() /= 3;
    for (size_t part = 0; const char* projection : {".query.", ".key.", ".value."}) {
      tensors[std::string(name).replace(place, kFused.size(), projection)] = {
          shape, [load = fused.load, part] { return load().chunk(3).at(part); }};
      ++part;
    }
    tensors.erase(name);
  }
}

/// Interpolates the patches' positions bicubically to `grid`, as transformers' `interpolate_pos_encoding` does.
void resize_position_table(TensorSources& tensors, const std::string& name, Size trained_grid, Size grid) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.shape.size() != 3 || found->second.shape.front() != 1) return;
  TensorSource& table = found->second;
  const int64_t patches = table.shape[1] - 1;
  if (patches < 1) return;
  if (trained_grid.area() != patches) {
    // The file does not say what its grid is. A table that is not square is left to the check of the shapes.
    const auto side = static_cast<int64_t>(std::llround(std::sqrt(patches)));
    if (side * side != patches) return;
    trained_grid = {side, side};
    if (grid.area() == patches && grid != trained_grid) {
      throw InputError(
          "the position table in init.from may be for {} or for {} patches. Put a config.json with the image_size that "
          "it was trained on next to the weights, or start from an export",
          trained_grid.str(), grid.str());
    }
  }
  if (trained_grid == grid) return;
  log::info("resized the position table from {} to {} patches", trained_grid.str(), grid.str());
  table.shape[1] = 1 + grid.area();
  table.load = [load = table.load, trained_grid, grid] {
    const at::Tensor old = load().to(at::kFloat);
    const at::Tensor map =
        old.slice(1, 1).unflatten(1, {trained_grid.height, trained_grid.width}).permute({0, 3, 1, 2});
    const at::Tensor resized = at::upsample_bicubic2d(map, {grid.height, grid.width}, /*align_corners=*/false);
    return at::cat({old.slice(1, 0, 1), resized.flatten(2).transpose(1, 2)}, 1);
  };
}

}  // namespace

std::shared_ptr<const CheckpointAdapter> make_adapter() { return std::make_shared<Adapter>(); }

ImportRules import_rules(const VitOptions& options, Size grid) {
  const int64_t patch_size = options.patch_size;
  const std::string table = options.path_of("embeddings.position_embeddings");
  const auto convert = [=](TensorSources& tensors, const std::vector<int64_t>& trained_on) {
    split_fused_projections(tensors);
    resize_position_table(
        tensors, table, trained_on.size() == 2 ? Size{trained_on[0] / patch_size, trained_on[1] / patch_size} : Size(),
        grid);
  };
  if (options.family == VitFamily::kDinov2)
    return {.rename = current_dinov2_name,
            .convert = convert,
            .heads = {"classifier"},
            .name_in_peft = std::bind_front(renamed_in_dinov2, true)};
  return {
      .rename = current_name, .convert = convert, .heads = {"vit.pooler", "classifier"}, .name_in_peft = loaded_name};
}

}  // namespace stoker::vit
