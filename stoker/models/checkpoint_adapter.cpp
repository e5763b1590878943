#include "stoker/models/checkpoint_adapter.h"

#include "stoker/data/images/image.h"
#include "stoker/data/target.h"
#include "stoker/data/text/schema_tokenizer.h"

namespace stoker {

void ModelConfig::expect(const Json& needed, std::string_view remedy) const {
  for (const auto& [key, value] : needed.items()) {
    if (const Json given = json.value(key, Json()); !given.is_null() && given != value)
      throw InputError("{}: {} must be {}; got {:.100}. {}", place, key, value.dump(), dump(given), remedy);
  }
}

Value options_in(const ModelConfig& config, std::span<const ConfigKey> keys) {
  Value options = Value::map();
  for (const auto& [option, key] : keys) {
    const Json given = config.json.value(key, Json());
    if (given.is_null()) continue;
    Value value = Value::scalar(given.is_string() ? given.get<std::string>() : dump(given));
    value.origin.place = config.place;
    options.set(option, value);
  }
  return options;
}

void describe_head(Json& config, const Json& schema) {
  if (target_of(schema) == Target::kClasses) config["problem_type"] = "multi_label_classification";
  if (target_of(schema) == Target::kNumbers) config["problem_type"] = "regression";
  const std::vector<std::string> classes = schema.at("classes");
  for (size_t i = 0; i < classes.size(); ++i) {
    config["id2label"][std::to_string(i)] = classes[i];
    config["label2id"][classes[i]] = i;
  }
}

ExportFiles CheckpointAdapter::export_files(const Json& recipe, const Json& schema) const {
  if (const auto tokenizer = tokenizer_in(schema)) return tokenizer->files(schema.at("max_length"));
  if (!ImageSchema::is_kind_of(schema)) return {};
  Json config = {{"model", recipe.at("model")}};
  config.update(ImageSchema::from(schema).json());
  for (const char* key : {"kind", "class_counts", "source_size"}) config.erase(key);
  config["transforms"] = recipe.at("data").value("transforms", Json::object()).value("eval", Json::array());
  return {{"config.json", dump(config, 2) + "\n"}};
}

std::shared_ptr<const CheckpointAdapter> adapter_of(const std::any& held) {
  return held.has_value() ? std::any_cast<std::shared_ptr<const CheckpointAdapter>>(held)
                          : std::make_shared<CheckpointAdapter>();
}

}  // namespace stoker
