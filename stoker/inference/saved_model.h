#pragma once

#include "stoker/checkpoint/pretrained.h"
#include "stoker/data/images/transform.h"
#include "stoker/formats/tables/table.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// All that a `Predictor` needs to know of a trained model, whether it is in a run, in an export or on the hub.
struct SavedModel {
  Json schema;
  std::unique_ptr<Task> task;
  std::unique_ptr<Model> model;  ///< It has no weights yet.
  TransformList transforms;      ///< For images, the transforms of an evaluation.
  TableRequest table;            ///< The columns that hold the inputs in a table like the training data.
  std::function<LazyStateDict()> weights;
  bool is_bf16 = false;  ///< Whether it is a language model whose matrices are saved in bfloat16.

  static SavedModel of(const Checkpoint& checkpoint, const Registry& registry);
  /// Reads an export, a PEFT adapter or a model on the hub. It throws an `OptionError` with an empty key if that has no
  /// head with which to predict.
  static SavedModel of(const Location& from, const Registry& registry);

  /// Returns what an export keeps under `Pretrained::kExportNotes`, because the files of other libraries do not say it.
  static Json export_notes(const Recipe& recipe, const Json& schema);
};

}  // namespace stoker
