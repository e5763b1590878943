#include "stoker/models/bert/sentence_transformers.h"

#include <regex>

namespace stoker::bert {
namespace {

constexpr auto kModulesFile = "modules.json";

/// Returns the ways of pooling that are turned on. Newer files name them, and older ones have a flag for each.
Json modes_in(const Json& pooling) {
  if (!pooling.is_object()) return Json::array();
  if (const Json named = pooling.value("pooling_mode", Json()); !named.is_null())
    return named.is_array() ? named : Json::array({named});
  Json modes = Json::array();
  for (const auto& [key, value] : pooling.items()) {
    if (key.starts_with("pooling_mode_") && value == true)
      modes.push_back(std::regex_replace(key.substr(0, 100), std::regex("^pooling_mode_|_tokens?$"), ""));
  }
  return modes;
}

}  // namespace

Value pooling_options(const ModelConfig& config, bool refuses_others) {
  Value options = Value::map();
  const Json modules = config.sibling(kModulesFile);
  if (!modules.is_array()) return options;
  const auto refuse = [&](const std::string& what) {
    if (refuses_others)
      throw InputError(
          "the {} next to {} has {:.100}, which Stoker lacks. Choose a model with only mean or CLS pooling after its "
          "encoder",
          kModulesFile, config.place, what);
  };
  options.set("normalize", Value::scalar("false"));
  for (const Json& module : modules) {
    const auto text_of = [&](const char* key) {
      return module.is_object() && module.value(key, Json()).is_string() ? module[key].get<std::string>() : "";
    };
    const std::string type = text_of("type").substr(text_of("type").rfind('.') + 1);
    if (type == "Normalize") {
      options.set("normalize", Value::scalar("true"));
    } else if (type == "Pooling" && std::regex_match(text_of("path").substr(0, 200), std::regex(R"(\w{1,100})"))) {
      const Json modes = modes_in(config.sibling(text_of("path") + "/config.json"));
      if (modes == Json::array({"mean"}) || modes == Json::array({"cls"})) {
        options.set("pooling", Value::scalar(modes.front()));
      } else {
        refuse("the pooling " + dump(modes));
      }
    } else if (type != "Transformer") {
      refuse("the module " + type);
    }
  }
  return options;
}

ExportFiles sentence_transformers_files(const Json& model, const TextSchema& text) {
  Json modules = Json::array();
  for (const std::string type : {"Transformer", "Pooling", "Normalize"}) {
    const size_t number = modules.size();
    if (type == "Normalize" && model.at("normalize") != true) break;
    modules.push_back({{"idx", number},
                       {"name", std::to_string(number)},
                       {"path", number == 0 ? "" : fmt::format("{}_{}", number, type)},
                       {"type", "sentence_transformers.models." + type}});
  }
  const Json pooling = {{"word_embedding_dimension", model.at("hidden")},
                        {"pooling_mode_cls_token", model.at("pooling") == "cls"},
                        {"pooling_mode_mean_tokens", model.at("pooling") == "mean"}};
  Json encoder = {{"max_seq_length", text.max_length}, {"do_lower_case", false}};
  // An embedding does not use the pooler, so the export has none. Without this, transformers warns that it is missing.
  if (model.at("family") != "distilbert") encoder["model_args"] = {{"add_pooling_layer", false}};
  return {{kModulesFile, dump(modules, 2) + "\n"},
          {"1_Pooling/config.json", dump(pooling, 2) + "\n"},
          {"sentence_bert_config.json", dump(encoder, 2) + "\n"}};
}

}  // namespace stoker::bert
