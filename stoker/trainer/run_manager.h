#pragma once

#include <optional>

#include "stoker/base/log.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/trainer/train.h"
#include "stoker/trainer/trainer.h"

namespace stoker {

/// Manages a run's folder on the leader (rank 0). It finds out what the folder already holds, and checks whether the
/// recipe may continue from that. Nothing in the folder changes before `begin`.
class RunManager {
 public:
  /// Locks the run's folder, and checks the recipe against any earlier run in it. The arguments must outlive the
  /// manager.
  RunManager(const Recipe& recipe, const InitialWeights& initial, const Registry& registry, const RunOptions& options);

  /// Returns the data schema of the checkpoint that the run continues from, or null if there is no such checkpoint.
  Json saved_schema() const;
  /// Throws if evaluations would decide something, such as the best checkpoint, while `schema` says that they use the
  /// test split.
  void refuse_selection_on_test(const Json& schema) const;
  /// Returns where training starts: the run's newest checkpoint, else the checkpoint to branch off from, else step 0
  /// with any weights from `init.from`.
  StartingPoint starting_point(const BatchPlan& plan) const;
  /// Returns the run's outcome if it has already finished. `Trainer::start_from` must have been called.
  std::optional<Outcome> earlier_outcome(const Trainer& trainer) const;

  /// Prepares the folder for training: moves an old run aside if asked to, writes the recipe and `run.json`, and opens
  /// the log.
  void begin(const Trainer& trainer, const StartingPoint& start);
  /// Records the end of the run. If the best checkpoint is not from the last step, its result is appended to the
  /// outcome's summary.
  void end(Outcome& outcome);

  /// Records that the run ran out of memory, so that with `micro_batch_size: auto` the next start uses half the size.
  /// Any rank may call it. It returns false if this rank cannot see the run's folder.
  static bool note_out_of_memory(const fs::path& folder, const Setup& setup);
  /// Returns what `note_out_of_memory` recorded, or null if there is nothing or the run starts over.
  Json out_of_memory_note() const;

 private:
  /// Whether the recipe's `init.from` can be read, and has different weights than the run started from.
  bool has_other_initial_weights() const;
  /// Renames the `best-*` checkpoints of an earlier attempt that left no step checkpoint, and used different data or
  /// initial weights.
  void set_aside_stale_bests() const;

  const Recipe& recipe_;
  const InitialWeights& initial_;
  const RunOptions& options_;
  RunFolder folder_;
  log::FileCopy log_file_;
  bool starts_over_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<Recipe> earlier_recipe_;
};

}  // namespace stoker
