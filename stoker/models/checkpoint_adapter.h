#pragma once

#include <algorithm>
#include <any>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/options.h"
#include "stoker/config/source.h"

namespace stoker {

/// The `config.json` next to some pretrained weights.
struct ModelConfig {
  Json json = Json::object();  ///< It is empty if there is no such file.
  std::string place;           ///< The file's path, for errors.
  /// Returns another JSON file of the model, such as `1_Pooling/config.json`, or null if there is none.
  std::function<Json(const std::string& name)> sibling = [](const std::string& /*name*/) { return Json(); };

  /// Refuses the file if it has one of the keys of `needed` with another value. The message ends with `remedy`.
  void expect(const Json& needed, std::string_view remedy) const;
};

/// One of a model's options, and its key in a `config.json`.
struct ConfigKey {
  const char* option;
  const char* key;
};

/// Returns the options that `config` has values for, as part of a recipe.
Value options_in(const ModelConfig& config, std::span<const ConfigKey> keys);

/// Whether a recipe's `model` leaves out any of the options of `ModelOptions`. A run's own `recipe.yaml` states them
/// all.
template <Options ModelOptions>
bool lacks_an_option(const Source& model) {
  return std::ranges::any_of(Codec<ModelOptions>::write({}, Selection::kAll).items,
                             [&](const Value& option) { return model.value.find(option.key) == nullptr; });
}

/// Adds `id2label` and `label2id` to a `config.json` for transformers, and a `problem_type` where that needs one.
void describe_head(Json& config, const Json& schema);

/// The files of an export besides the weights, by name.
using ExportFiles = std::map<std::string, std::string>;

/// Translates between a model family's options and the configuration files of other libraries, in both directions.
/// Tensor names are translated by the model's `ImportRules`, and need no translation on export, because a model has the
/// names that its ecosystem uses.
///
/// A model's options supply their adapter with a function `std::shared_ptr<const CheckpointAdapter> adapter()`. This
/// base class is the adapter of a model that has none.
class CheckpointAdapter {
 public:
  virtual ~CheckpointAdapter() = default;

  /// Returns the architectures from other libraries that `recognizes` accepts, for messages.
  virtual std::vector<std::string> architectures() const { return {}; }

  /// Whether `config` describes a model of this family. `model: auto` asks every registered model's adapter.
  virtual bool recognizes(const ModelConfig& /*config*/) const { return false; }

  /// Whether a recipe's `model` leaves the architecture open, so that it should be taken from `init.from`.
  virtual bool leaves_architecture_open(const Source& /*model*/) const { return false; }

  /// Returns the options that `config` stands for, as part of a recipe. It refuses a setting that the model cannot
  /// honour.
  virtual Value options_from(const ModelConfig& /*config*/) const { return Value::map(); }

  /// Refuses pretrained weights whose `config` has a setting that would change the result on data of this `schema`.
  virtual void check(const ModelConfig& /*config*/, const Json& /*schema*/) const {}

  /// Returns the options that change what weights compute but no tensor's shape. They must be as in pretraining.
  virtual std::vector<std::string> fixed_options() const { return {}; }

  /// Returns the files that other libraries need to load the weights. `recipe` has every option of the run. By default
  /// these are the tokenizer's files, or for images, a `config.json` with the model's options, the classes and the
  /// transforms.
  virtual ExportFiles export_files(const Json& recipe, const Json& schema) const;
};

/// Returns the adapter in the result of `Choice::adapter`, or the default one.
std::shared_ptr<const CheckpointAdapter> adapter_of(const std::any& held);

}  // namespace stoker
