#pragma once

#include <memory>
#include <optional>

#include "stoker/checkpoint/adapter_record.h"
#include "stoker/checkpoint/checkpoint.h"
#include "stoker/config/registry.h"
#include "stoker/data/images/preprocessing.h"
#include "stoker/formats/location.h"
#include "stoker/formats/tensor_reader.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/import.h"

namespace stoker {

/// The pretrained weights that `init.from` names: a file of weights, an export, a checkpoint, a run or a model on the
/// hub. For a LoRA run or a PEFT adapter, they are its base with the adapters merged in. An error about the location
/// itself is an `OptionError` with an empty key.
class Pretrained {
 public:
  /// The key in an export's `config.json` for what only Stoker reads, such as the columns of the training data.
  static constexpr auto kExportNotes = "stoker";

  /// Locates the weights. If `from` is a run, `select_checkpoint` chooses which of its checkpoints is used.
  explicit Pretrained(Location from) : Pretrained(std::move(from), 0) {}
  explicit Pretrained(const Checkpoint& checkpoint);

  /// Returns the weights that adapters were trained on, or null. For a checkpoint, their checksum has been verified.
  const Pretrained* base() const { return base_.get(); }
  /// If these weights are a checkpoint or an export, which Stoker may replace or delete, this gives the LoRA run in
  /// the folder `run` hard links to its files.
  void keep_as_base_of(const fs::path& run) const;
  /// Returns the weights under the names of `model`; see `import_weights`. `options` come from `check` or
  /// `import_options`.
  LazyStateDict load(const Model& model, const ImportOptions& options) const;
  /// Whether all matrices have bfloat16 values.
  bool is_bf16() const;
  /// Whether other libraries can load these weights from `pinned()` as a whole model.
  bool is_plain_model() const { return !checkpoint_ && !adapter_ && folder_.text == from_.text; }

  /// Returns a location that will keep these weights: with the commit of a hub model, and the checkpoint of a run.
  Location pinned() const;
  /// Returns a checksum of the weights' files.
  std::string checksum() const;
  /// Returns a string that differs between any two sets of weights, and that is quick to find for a hub model.
  std::string fingerprint() const;
  /// Returns the file that holds the weights, for the log.
  fs::path weights_path() const;

  /// Returns what is known about the schema of the data that the weights were trained on, such as the vocabulary. The
  /// result may be null.
  Json schema() const;
  ModelConfig config() const;
  /// Returns what the weights' head predicts.
  Target target() const;
  /// Returns the names of the head's outputs, if they are known.
  std::vector<std::string> classes() const;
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
  /// Returns those options without checking anything.
  ImportOptions import_options(const Json& schema, const Patterns& ignored = {}) const;

 private:
  /// `depth` counts the adapters that have led here.
  Pretrained(Location from, int depth);
  void open_adapter(const AdapterRecord& record, int depth);
  /// Opens this object's own file, which for an adapter does not have the base.
  std::shared_ptr<const TensorReader> open_weights() const;
  /// Returns the weights at the bottom of any adapters.
  const Pretrained& root() const { return base_ ? base_->root() : *this; }
  /// Returns the `model` section of the recipe that Stoker trained these weights with. It is null if Stoker did not
  /// record one.
  Value recorded_model() const;
  /// Returns the [height, width] of the images that the weights were trained on. It is empty if that is unknown.
  std::vector<int64_t> image_size() const;

  Location from_;
  Location folder_;  // Where `config.json` and the tokenizer's files are.
  std::optional<Checkpoint> checkpoint_;
  std::optional<AdapterSettings> adapter_;
  std::shared_ptr<const Pretrained> base_;
};

/// Returns a checkpoint's weights for `model`, which has no adapters. Those of a LoRA run are merged into their base.
LazyStateDict trained_weights(const Checkpoint& checkpoint, const Model& model);

}  // namespace stoker
