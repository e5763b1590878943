#pragma once

#include <memory>
#include <optional>

#include "stoker/data/images/preprocessing.h"
#include "stoker/formats/location.h"
#include "stoker/models/import.h"
#include "stoker/trainer/checkpoint.h"

namespace stoker {

/// What `init.from` names: a file of weights, an export, a checkpoint, a run or a model on the hub. Errors about the
/// name itself are `OptionError`s with an empty key.
class Pretrained {
 public:
  /// If `from` is a run, this settles which of its checkpoints is meant.
  explicit Pretrained(Location from);

  std::unique_ptr<TensorReader> open_weights() const;
  /// Tells these weights from any others.
  std::string fingerprint() const;
  /// The file that holds the weights, for the log.
  fs::path weights_path() const;

  /// As much of its data's schema as is known, such as the vocabulary. May be null.
  Json schema() const;
  /// Its architecture, as options for a model of that type. The map is empty if it is unknown.
  Value architecture(const std::string& model_type) const;
  /// What its weights expect of an image, if that is known.
  std::optional<Preprocessing> preprocessing() const;

  /// Refuses these weights if they would mean something else in `model`: because their vocabulary is another than the
  /// `schema`'s, or their `config.json` has a setting that `model_options` lack. Returns how to import them.
  ImportOptions check(const Model& model, const Value& model_options, const Json& schema,
                      const Patterns& ignored) const;

 private:
  /// Its `config.json` and that file's path. The object is empty if there is none.
  std::pair<Json, std::string> config() const;

  Location from_;
  Location folder_;  // Where the weights' companions lie.
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace stoker
