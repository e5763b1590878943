#pragma once

#include "stoker/checkpoint/checkpoint.h"
#include "stoker/data/images/picture_reader.h"
#include "stoker/formats/tables/table.h"
#include "stoker/recipe/recipe.h"
#include "stoker/tasks/prediction.h"

namespace stoker {

/// A model that is loaded to make predictions in full precision. It does not need the run's data.
class Predictor {
 public:
  /// Throws an `InputError` at once if the run's task makes no predictions, or does not take these options.
  Predictor(const Checkpoint& checkpoint, const Registry& registry, const PredictOptions& options = {});
  /// Loads a language model from an export, a PEFT adapter or the hub.
  Predictor(const Location& from, const Registry& registry, PredictOptions options = {});

  /// Whether the model is a language model, whose queries may have line breaks.
  bool is_language_model() const { return dynamic_cast<const ChatPredictor*>(task_.get()) != nullptr; }
  /// Whether a query's text is the path of an image file.
  bool takes_pictures() const { return pictures_.has_value(); }

  /// Returns the columns that hold the model's input in a table like those that the run trained on, and their encoding.
  TableRequest table_request() const;

  /// Returns an answer for each query; see `tasks/prediction.h`. The answer for an image also has its `file`. If the
  /// image cannot be read, the answer has only `file` and `error`.
  std::vector<Json> predict(std::span<const Query> queries) const;
  /// Returns a chat model's next message; see `ChatPredictor::reply`.
  std::string reply(std::vector<ChatMessage>& messages, const std::function<void(std::string_view)>& stream) const;

 private:
  /// Gives the model its weights, and moves it to the device. With `keeps_bf16`, its matrices are stored in bf16.
  void load(const LazyStateDict& state, bool keeps_bf16);
  std::vector<Json> classify(const PictureReader& reader, std::span<const Query> queries) const;

  PredictOptions options_;
  Source data_;  // The recipe's `data`, with every option.
  std::unique_ptr<Task> task_;
  std::unique_ptr<Model> model_;
  std::optional<PictureReader> pictures_;
};

}  // namespace stoker
