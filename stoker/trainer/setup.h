#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stoker/engine/engine.h"
#include "stoker/runtime/monitor.h"
#include "stoker/trainer/recipe.h"
#include "stoker/trainer/record.h"

namespace stoker {

struct Evaluation : Stretch {
  Json review;  ///< On the leader; see `Task::review`.
};

/// A recipe's data, task, model and engine, built and fitted to each other. Training and evaluation start here.
struct Setup {
  /// Collective, as are the functions. For `saved_schema`, see `Recipe::build_data`.
  explicit Setup(Recipe from, const Group& group = {}, const Json& saved_schema = {});

  /// One pass over a split, with each sample counted once. Empty if `should_stop` cut it short on any rank.
  std::optional<Evaluation> evaluate(Split split, const std::function<bool()>& should_stop = [] { return false; });

  /// See `stoker::import_weights`. Only the leader's argument counts.
  void import_weights(const fs::path& file);

  Recipe recipe;
  std::unique_ptr<DataSource> data;
  Json schema;
  Mesh mesh;
  std::unique_ptr<Model> model;
  std::unique_ptr<Task> task;
  Engine engine;
  Monitor monitor;
};

}  // namespace stoker
