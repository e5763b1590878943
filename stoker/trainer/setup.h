#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stoker/engine/engine.h"
#include "stoker/runtime/monitor.h"
#include "stoker/trainer/pretrained.h"
#include "stoker/trainer/recipe.h"
#include "stoker/trainer/record.h"

namespace stoker {

struct Evaluation : Stretch {
  Json review;  ///< On the leader; see `Task::review`.
};

/// A recipe's data, task, model and engine, built and fitted to each other. Training and evaluation start here.
struct Setup {
  /// Collective, as are the functions.
  explicit Setup(const Recipe& from, const Group& group = {}) : Setup(from, from.build_data(), group, {}) {}
  /// With data that was built for a checkpoint's `saved_schema`; see `Recipe::build_data`.
  Setup(Recipe from, std::unique_ptr<DataSource> built, const Group& group, const Json& saved_schema);

  /// Lets the caller of `evaluate` end it early, in a way that keeps the ranks in step.
  struct Supervision {
    std::function<bool()> should_stop;
    std::function<void()> on_failure;  ///< Called while an exception is being handled, which then goes no further.
  };

  /// One pass over a split, with each sample counted once. Empty if a stop or a failure cut it short on any rank.
  std::optional<Evaluation> evaluate(Split split,
                                     const Supervision& supervision = {[] { return false; }, [] { throw; }});
  /// Checks and loads the weights; see `stoker::import_weights`. Only the leader's argument counts.
  void import_weights(const std::optional<Pretrained>& pretrained);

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
