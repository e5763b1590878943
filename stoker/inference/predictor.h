#pragma once

#include <memory>

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/formats/tables/table.h"
#include "stoker/tasks/prediction.h"
#include "stoker/trainer/builtins.h"

namespace stoker {

class PictureReader;
struct SavedModel;

/// A trained model that is loaded to make predictions, in full precision. It does not need the training data.
///
///     const stoker::Predictor predictor("runs/reviews");
///     const std::vector<stoker::Json> answers = predictor.predict({"Great value.", "It broke at once."});
///
/// Errors in the model's files or in an input are thrown as `InputError`.
class Predictor {
 public:
  /// Loads the folder of a run, a sweep, a checkpoint or an export, or `hf://ORG/NAME`. Of a run, it takes the best
  /// checkpoint, or else the newest. It throws at once if the model makes no predictions, or does not take these
  /// options.
  explicit Predictor(const std::string& from, PredictOptions options = {},
                     const Registry& registry = builtin_components());
  explicit Predictor(const Checkpoint& checkpoint, PredictOptions options = {},
                     const Registry& registry = builtin_components());

  /// Whether `from` is a single model, such as an export, and not a run with checkpoints.
  static bool is_single_model(const std::string& from);

  /// Whether the model is a language model, whose queries may have line breaks.
  bool is_language_model() const;
  /// Whether an input is the path of an image file, and not a text.
  bool takes_pictures() const { return pictures_ != nullptr; }
  /// Whether an input is a JSON list of numbers, and not a text.
  bool takes_tensors() const;
  /// Returns the columns that hold the model's input in a table like those that it was trained on, and their encoding.
  const TableRequest& table_request() const;

  /// Returns an answer for each text or image file, as `stoker predict --json` prints it; see `tasks/prediction.h`. The
  /// answer for an image also has its `file`. If the image cannot be read, the answer has only `file` and `error`.
  /// Likewise, the answer has only `error` if a language model's prompt is too long.
  std::vector<Json> predict(const std::vector<std::string>& inputs) const;
  /// Does the same for one batch of queries, whose places errors can name.
  std::vector<Json> answer(std::span<const Query> queries) const;
  /// Returns the outputs, on the CPU, of a `Supervised` run's model for a batch of inputs.
  Tensors run(const Tensors& inputs) const;
  /// Reads the inputs of such a model from a safetensors file, and calls `use` with the outputs of each batch.
  void run(const fs::path& file, const std::function<void(const Tensors& outputs)>& use) const;
  /// Turns such outputs into an answer for each sample.
  std::vector<Json> describe(const Tensors& outputs) const;
  /// Returns a chat model's next message; see `ChatPredictor::reply`.
  std::string reply(std::vector<ChatMessage>& messages, const std::function<void(std::string_view)>& stream) const;

 private:
  /// Checks the options, gives the model its weights, and moves it to the device.
  void load(SavedModel saved);
  std::vector<Json> classify(std::span<const Query> queries) const;

  PredictOptions options_;
  std::shared_ptr<const SavedModel> saved_;
  std::shared_ptr<const PictureReader> pictures_;
};

}  // namespace stoker
