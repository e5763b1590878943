#pragma once

#include <optional>

#include "stoker/base/log.h"
#include "stoker/trainer/run_folder.h"
#include "stoker/trainer/train.h"
#include "stoker/trainer/trainer.h"

namespace stoker {

/// The leader's dealings with a run's folder: what it already holds, and whether the recipe may go on from that.
/// Nothing in the folder changes before `begin`.
class RunKeeper {
 public:
  /// The arguments must outlive the keeper.
  RunKeeper(const Recipe& recipe, const Registry& registry, const RunOptions& options);

  /// Of the checkpoint that the run goes on from; null if there is none.
  Json saved_schema() const;
  /// Refuses a recipe that selects by evaluations which, as `schema` says, are made on the test split.
  void refuse_selection_on_test(const Json& schema) const;
  StartingPoint starting_point(const BatchPlan& plan) const;
  /// How the run ended, if it has. The trainer is at its starting point.
  std::optional<Outcome> earlier_outcome(const Trainer& trainer) const;

  void begin(const Trainer& trainer, const StartingPoint& start);
  /// Also adds the best checkpoint's result to the summary, if that is not the last step's.
  void end(Outcome& outcome);

  /// Has the next start take smaller micro-batches.
  void note_shortage(const Trainer& trainer);
  Json shortage() const;

 private:
  /// Whether the recipe's `init.from` is there, and is not what the run started from.
  bool has_other_initial_weights() const;
  /// Sets aside what an attempt that left no checkpoint of a step chose as its best, on other data or weights.
  void set_aside_stale_bests() const;

  const Recipe& recipe_;
  const RunOptions& options_;
  RunFolder folder_;
  log::FileCopy log_file_;
  bool starts_over_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<Recipe> earlier_recipe_;
};

}  // namespace stoker
