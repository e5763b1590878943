#include "stoker/checkpoint/adapter_record.h"

#include <cmath>

#include "stoker/config/registry.h"
#include "stoker/formats/own_folders.h"
#include "stoker/models/checkpoint_adapter.h"

namespace stoker {
namespace {

constexpr std::array<std::string_view, 3> kFormatNames{"full", "bf16", "int8"};

/// PEFT names its base by a path, or else by its name on the hub.
Location peft_base(const Json& config, const fs::path& file) {
  const Json name = config.value("base_model_name_or_path", Json());
  if (!name.is_string() || name.get<std::string>().empty())
    throw InputError("{}: base_model_name_or_path must name the model that the adapter was trained on", file.string());
  const std::string text = name;
  for (const fs::path& path : {file.parent_path() / text, fs::path(text)}) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable)) return {resolve_path(path.string())};
  }
  if (text.starts_with('/') || text.starts_with('.'))
    throw InputError("{}: the base model {} is not there; correct base_model_name_or_path", file.string(), text);
  const Json revision = config.value("revision", Json());
  Location base;
  Codec<Location>::read(
      {Value::scalar("hf://" + text + (revision.is_string() ? "@" + revision.get<std::string>() : "")),
       file.string() + ": base_model_name_or_path"},
      {}, base);
  return base;
}

}  // namespace

std::optional<AdapterRecord> AdapterRecord::in(const Checkpoint& checkpoint) {
  if (!checkpoint.state().contains("adapter")) return std::nullopt;
  const Json& saved = checkpoint.state().at("adapter");
  const auto* format = std::ranges::find(kFormatNames, saved.at("base_format").get<std::string>());
  return AdapterRecord{
      {saved.at("scale"), static_cast<nn::StorageFormat>(format - kFormatNames.begin()), saved.at("ignored")},
      saved.at("base").is_null() ? std::nullopt : std::optional(Location{saved.at("base")}),
      saved.at("base_checksum")};
}

AdapterRecord AdapterRecord::in_peft_config(const fs::path& file) {
  constexpr auto kRemedy = "Merge the adapter with PEFT's merge_and_unload, and give the saved model instead";
  const ModelConfig config{read_json_object(file), file};
  const Json& json = config.json;
  config.expect({{"peft_type", "LORA"}, {"use_dora", false}, {"use_qalora", false}, {"lora_bias", false}}, kRemedy);
  for (const char* key :
       {"rank_pattern", "alpha_pattern", "layer_replication", "trainable_token_indices", "target_parameters",
        "alora_invocation_tokens", "arrow_config", "loftq_config", "corda_config"}) {
    if (!json.value(key, Json()).empty()) throw InputError("{}: {} is not supported. {}", config.place, key, kRemedy);
  }
  // The other initialisations, such as PiSSA, change the base.
  if (const Json start = json.value("init_lora_weights", Json());
      start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    throw InputError("{}: init_lora_weights {:.100} is not supported. {}", config.place, dump(start), kRemedy);
  const Json rank = json.value("r", Json());
  const Json alpha = json.value("lora_alpha", Json());
  if (!rank.is_number() || rank <= 0 || !alpha.is_number())
    throw InputError("{}: r and lora_alpha must be numbers above 0; check that this is PEFT's file", config.place);
  const double divisor = json.value("use_rslora", Json()) == true ? std::sqrt(rank.get<double>()) : rank.get<double>();
  // A run that keeps an adapter as its base keeps that adapter's base inside it.
  const fs::path kept = file.parent_path() / kBaseFolder;
  const bool is_kept = file.parent_path().filename() == kBaseFolder && fs::exists(kept);
  return {{alpha.get<double>() / divisor}, is_kept ? Location{kept} : peft_base(json, file)};
}

Json AdapterRecord::json() const {
  return {{"scale", settings.scale},
          {"base", base ? Json(base->text) : Json()},
          {"base_checksum", base_checksum},
          {"base_format", kFormatNames.at(static_cast<size_t>(settings.base_format))},
          {"ignored", settings.ignored}};
}

}  // namespace stoker
