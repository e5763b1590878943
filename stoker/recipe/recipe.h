#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/config/duration.h"
#include "stoker/config/registry.h"
#include "stoker/data/loader.h"
#include "stoker/engine/engine_options.h"
#include "stoker/formats/location.h"
#include "stoker/hooks/hook.h"
#include "stoker/models/lora.h"
#include "stoker/models/model.h"
#include "stoker/optim/optimizer.h"
#include "stoker/optim/schedules.h"
#include "stoker/parallel/parallel_options.h"

namespace stoker {

/// How the frozen weights are held under LoRA. `resolve_recipe` replaces `kAuto` with the type in the file.
enum class BaseStorage : uint8_t { kAuto, kFp32, kBf16, kInt8 };

inline std::vector<std::string> names_of(BaseStorage /*unused*/) { return {"auto", "fp32", "bf16", "int8"}; }

/// A recipe's `init` section.
struct InitOptions {
  std::optional<Location> from;
  Patterns freeze;
  Patterns ignore;
  BaseStorage storage = BaseStorage::kAuto;

  void describe(Fields& fields);
  void complete() const;
};

/// A recipe's `train` section.
struct TrainOptions {
  std::optional<Duration> duration = Duration();  ///< It is empty for `auto`.
  BatchSize batch_size;
  std::optional<int64_t> eval_batch_size;
  EngineOptions engine;
  std::optional<Duration> eval_every = Duration::epochs(1);
  std::optional<Duration> log_every = Duration::steps(50);

  void describe(Fields& fields);
  void complete() const;
  /// Returns `duration`, or for `auto`, a number of epochs that suits fine-tuning with this plan.
  Duration duration_for(const BatchPlan& plan) const;
  /// Returns `duration` as a recipe writes it.
  std::string duration_text() const { return duration ? duration->str() : "auto"; }
};

/// A recipe's `checkpoint` section.
struct CheckpointOptions {
  std::optional<Duration> every = Duration::epochs(1);
  std::optional<Duration> autosave = Duration{10, Duration::Unit::kMinutes};
  std::optional<int64_t> keep = 3;
  std::optional<std::vector<WatchOptions>> best;

  void describe(Fields& fields);
  void complete() const;
};

/// Everything that a run is made from. It has the keys of a recipe file, which `stoker list key` explains.
struct Recipe {
  int64_t seed = 0;
  Choice<Task> task;
  Choice<DataSource> data;
  LoaderOptions loader;
  Choice<Model> model;
  InitOptions init;
  std::optional<LoraOptions> lora;
  Choice<Optimizer> optimizer;
  Choice<Schedule> schedule = ConstantScheduleOptions();
  TrainOptions train;
  ParallelOptions parallel;
  CheckpointOptions checkpoint;
  std::vector<Choice<Hook>> hooks;

  std::string name = "run";  ///< The name that the default run folder starts with.
  Source source;             ///< The recipe as it was written, so that errors can name a line.
  Json inherited;            ///< The settings that `resolve_recipe` took from `init.from`.

  void describe(Fields& fields);
  void complete() const;

  /// Parses and checks a recipe. It opens no files, and takes nothing from `init.from`; see `resolve_recipe`.
  static Recipe read(const Value& value, const Registry& registry);
  /// Returns the recipe as YAML values, with the selected options spelled out.
  Value write(Selection selection = Selection::kAll) const;

  /// Whether evaluations decide something: the best checkpoint, when the run ends, or the learning rate.
  bool needs_validation() const;
  /// Returns what the task predicts.
  Target target() const;
  /// Returns the format that the frozen weights have under LoRA.
  nn::StorageFormat base_format() const;
  std::unique_ptr<Task> build_task(const Json& schema) const;
  /// Builds the model, and applies `lora` and `init.freeze` to it.
  std::unique_ptr<Model> build_model(const Model::Context& context) const;
  /// Returns which samples of the training split form each step.
  BatchPlan plan(const DataSource& built_data) const;
};

}  // namespace stoker
