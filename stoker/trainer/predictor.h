#pragma once

#include "stoker/optim/parameter_store.h"
#include "stoker/trainer/checkpoint.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// A checkpoint's model, ready to answer on the CPU in full precision. It needs no data.
class Predictor {
 public:
  Predictor(const Checkpoint& checkpoint, const Registry& registry, const Task::Asking& asking = {});

  /// See `Task::predict`.
  std::vector<Json> predict(std::span<const Task::Query> queries) const;

 private:
  Task::Asking asking_;
  Recipe recipe_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<Model> model_;
};

}  // namespace stoker
