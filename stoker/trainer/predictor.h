#pragma once

#include "stoker/data/images/picture_reader.h"
#include "stoker/formats/tables/table.h"
#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// A checkpoint's model, ready to answer on the CPU in full precision. It needs no data.
class Predictor {
 public:
  Predictor(const Checkpoint& checkpoint, const Registry& registry, const Task::Asking& asking = {});

  /// Whether a query's text is the path of an image file.
  bool takes_pictures() const { return pictures_.has_value(); }

  /// The columns that hold the model's input in a table like those that the run trained on, and their encoding.
  TableRequest table_request() const;
  /// See `Task::predict`. The answer for a picture also has its `file`, and if that cannot be read, just an `error`.
  std::vector<Json> predict(std::span<const Task::Query> queries) const;

 private:
  std::vector<Json> classify(const PictureReader& reader, std::span<const Task::Query> queries) const;

  Task::Asking asking_;
  Recipe recipe_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<Model> model_;
  std::optional<PictureReader> pictures_;
};

}  // namespace stoker
