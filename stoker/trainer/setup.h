#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stoker/engine/engine.h"
#include "stoker/hooks/record.h"
#include "stoker/recipe/initial_weights.h"
#include "stoker/recipe/recipe.h"
#include "stoker/runtime/monitor.h"

namespace stoker {

/// The result of evaluating a split.
struct Evaluation : Measurements {
  Json review;  ///< The result of `TaskEvaluator::review`. It is set only on rank 0.
};

/// A recipe's data, task, model and engine, built and checked against each other. Training and evaluation both start
/// from a setup. The constructors and functions are collectives.
struct Setup {
  /// Builds everything that the recipe describes, including its data.
  explicit Setup(const Recipe& from, const Group& group = {}) : Setup(from, build_data(from), group, {}) {}
  /// Builds a setup around data that was already built for a checkpoint's `saved_schema`; see `build_data`.
  Setup(Recipe from, std::unique_ptr<DataSource> built, const Group& group, const Json& saved_schema);

  /// Callbacks that let the caller of `evaluate` end it early, while keeping the ranks synchronised.
  struct EvalControl {
    std::function<bool()> should_stop;  ///< Returns whether to stop before the next batch.
    /// Is called inside a catch block. The exception is dropped unless this rethrows it.
    std::function<void()> on_failure;
  };

  /// Evaluates the model in one pass over a split, counting each sample once. The result is empty if any rank stopped
  /// early or failed.
  std::optional<Evaluation> evaluate(Split split, const EvalControl& control = {[] { return false; }, [] { throw; }});
  /// Checks pretrained weights and loads them into the model; see `stoker::import_weights`. Only rank 0's argument is
  /// used.
  void import_weights(const std::optional<Pretrained>& pretrained);
  /// Loads the base of a LoRA checkpoint, and does nothing for any other checkpoint. Only rank 0's argument is used.
  void import_base(const std::optional<Checkpoint>& checkpoint);

  Recipe recipe;
  std::unique_ptr<DataSource> data;
  Json schema;
  Mesh mesh;
  std::unique_ptr<Model> model;
  std::unique_ptr<Task> task;
  Engine engine;
  Monitor monitor;
  std::optional<AdapterRecord> adapter;  ///< Under LoRA, what checkpoints record. Only rank 0 knows the base.
};

}  // namespace stoker
