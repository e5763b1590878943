#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/duration.h"
#include "stoker/base/registry.h"
#include "stoker/data/loader.h"
#include "stoker/engine/engine_options.h"
#include "stoker/engine/parallel_options.h"
#include "stoker/formats/location.h"
#include "stoker/optim/optimizer.h"
#include "stoker/optim/schedules.h"
#include "stoker/trainer/hook.h"

namespace stoker {

struct InitOptions {
  std::optional<Location> from;
  Patterns freeze;
  Patterns ignore;

  void describe(Fields& fields);
  void complete() const;
};

struct TrainOptions {
  Duration duration;
  BatchSize batch_size;
  std::optional<int64_t> eval_batch_size;
  EngineOptions engine;
  std::optional<Duration> eval_every = Duration::epochs(1);
  std::optional<Duration> log_every = Duration::steps(50);

  void describe(Fields& fields);
  void complete() const;
};

struct CheckpointOptions {
  std::optional<Duration> every = Duration::epochs(1);
  std::optional<Duration> autosave = Duration{10, Duration::Unit::kMinutes};
  std::optional<int64_t> keep = 3;
  std::optional<std::vector<WatchOptions>> best;

  void describe(Fields& fields);
  void complete() const;
};

/// Everything that a run is made from.
struct Recipe {
  int64_t seed = 0;
  Choice<Task> task;
  Choice<DataSource> data;
  LoaderOptions loader;
  Choice<Model> model;
  InitOptions init;
  Choice<Optimizer> optimizer;
  Choice<Schedule> schedule = ConstantScheduleOptions();
  TrainOptions train;
  ParallelOptions parallel;
  CheckpointOptions checkpoint;
  std::vector<Choice<Hook>> hooks;

  std::string name = "run";  ///< Names the default run folder.
  Source source;             ///< As it was written, for errors.
  Json inherited;            ///< What `read` took from `init.from`.

  void describe(Fields& fields);

  /// Takes what the recipe leaves open from `init.from`, or from `inherited`, if that is what an earlier call took.
  static Recipe read(const Value& value, const Registry& registry, const Json& inherited = {});
  /// Reads a recipe that a run saved. It leaves nothing open, so `init.from` need not exist any more.
  static Recipe read_saved(const Value& value, const Registry& registry);
  Value write(Selection selection = Selection::kAll) const;

  /// Whether evaluations select something: the best checkpoint, the end of the run or the learning rate.
  bool needs_validation() const;
  /// What `init.from` would bring along comes from `saved_schema` instead, if that is a checkpoint's.
  std::unique_ptr<DataSource> build_data(const Json& saved_schema = {}) const;
  /// With `init.freeze` applied.
  std::unique_ptr<Model> build_model(const Model::Context& context) const;
  /// The steps over its training split.
  BatchPlan plan(const DataSource& built_data) const;
};

}  // namespace stoker
