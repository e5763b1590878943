#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/config/duration.h"
#include "stoker/hooks/record.h"
#include "stoker/models/model.h"

namespace stoker {

struct Recipe;

/// The interface through which hooks see a run in progress.
class Run {
 public:
  virtual ~Run() = default;

  virtual const Recipe& recipe() const = 0;
  virtual const DataSource& data() const = 0;
  /// Returns the model. If the model is split over ranks or sharded by ZeRO 3, only rank 0's part of it has values.
  /// With `parallel.offload` in mixed precision, read a linear layer's matrix through its `weight()`.
  virtual const Model& model() const = 0;

  virtual const Position& position() const = 0;
  /// Returns the current epoch, counted from 1.
  virtual int64_t epoch() const = 0;
  /// Returns the fraction of `train.duration` that is done, from 0 to 1.
  virtual double share_done() const = 0;
  /// Whether the run has nothing left to do. In `Hook::on_end`, this tells a finished run from a paused one.
  virtual bool is_finished() const = 0;

  /// Requests a checkpoint of the current step under `name`. It is written after all hooks have seen the step.
  virtual void save_as(std::string name) = 0;
};

/// Observes a run, and can ask it to save a checkpoint or to stop. Override the methods that you need. Hooks exist only
/// on rank 0, and see the combined results of all ranks.
class Hook {
 public:
  static constexpr std::string_view kKind = "hook";
  struct Context {
    fs::path folder;                   ///< The run's folder. Do not write to it before `on_start`.
    std::vector<std::string> metrics;  ///< The metrics that evaluations report; empty without evaluations.
  };

  /// The priority of the built-in hooks that write and display records.
  static constexpr int kReporting = -100;

  virtual ~Hook() = default;

  /// Returns the hook's priority. Hooks are called from the lowest priority to the highest, and in the recipe's order
  /// if their priorities are equal.
  virtual int priority() const { return 0; }

  virtual void on_start(Run& /*run*/) {}
  virtual void on_step(Run& /*run*/) {}
  /// Called with each record of training or evaluation results.
  virtual void on_record(Run& /*run*/, const Record& /*record*/) {}
  /// Called when the run ends, unless it fails.
  virtual void on_end(Run& /*run*/) {}

  /// Returns a reason to end the run permanently, or nothing to let it continue. Derive the answer from the saved
  /// state, so that it is the same after a resume.
  virtual std::optional<std::string> reason_to_stop() const { return std::nullopt; }

  /// Returns the key under which checkpoints store this hook's state, or an empty string if it has no state. A hook
  /// whose key is not in the checkpoint starts without state, so the key should include any option whose change would
  /// make old state meaningless.
  virtual std::string state_key() const { return ""; }
  /// Returns the state to store in a checkpoint.
  virtual Json save() { return nullptr; }
  /// Restores the state that `save` returned. It is called before `on_start`.
  virtual void restore(const Json& /*state*/) {}
};

}  // namespace stoker
