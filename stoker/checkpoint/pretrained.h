#pragma once

#include <memory>
#include <optional>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/config/registry.h"
#include "stoker/data/images/preprocessing.h"
#include "stoker/formats/location.h"
#include "stoker/formats/tensor_reader.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/import.h"

namespace stoker {

/// The pretrained weights that `init.from` names: a file of weights, an export, a checkpoint, a run or a model on the
/// hub. An error about the location itself is an `OptionError` with an empty key.
class Pretrained {
 public:
  /// Locates the weights. If `from` is a run, `select_checkpoint` chooses which of its checkpoints is used.
  explicit Pretrained(Location from);

  std::unique_ptr<TensorReader> open_weights() const;
  /// Returns a string that differs between any two sets of weights.
  std::string fingerprint() const;
  /// Returns the file that holds the weights, for the log.
  fs::path weights_path() const;

  /// Returns what is known about the schema of the data that the weights were trained on, such as the vocabulary. The
  /// result may be null.
  Json schema() const;
  /// Returns the name of the registered model that these weights are for. It throws if there is none.
  std::string model_type(const Registry& registry) const;
  /// Returns the architecture of the weights as options for the model `type`, whose adapter is `adapter`. The map is
  /// empty if the architecture is unknown.
  Value architecture(const std::string& type, const CheckpointAdapter& adapter) const;
  /// Returns the image preprocessing that the weights expect, if it is known.
  std::optional<Preprocessing> preprocessing() const;

  /// Returns the options for importing these weights into `model`, which was built from `choice` for data with this
  /// `schema`. Throws if the weights would compute something different in that model, because the vocabulary or a model
  /// setting differs.
  ImportOptions check(const Model& model, const Choice<Model>& choice, const Json& schema,
                      const Patterns& ignored) const;

 private:
  ModelConfig config() const;
  /// Returns the `model` section of the recipe that Stoker trained these weights with. It is null if Stoker did not
  /// record one.
  Value recorded_model() const;
  /// Returns the [height, width] of the images that the weights were trained on. It is empty if that is unknown.
  std::vector<int64_t> image_size() const;

  Location from_;
  Location folder_;  // Where `config.json` and the tokenizer's files are.
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace stoker
