#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/duration.h"
#include "stoker/base/files.h"
#include "stoker/trainer/record.h"

namespace stoker {

struct Recipe;

/// A run that is under way, as its hooks see it.
class Run {
 public:
  virtual ~Run() = default;

  virtual const Recipe& recipe() const = 0;
  virtual const DataSource& data() const = 0;
  /// Under a split or ZeRO 3, only rank 0's part of it has values.
  virtual const Model& model() const = 0;

  virtual const Position& position() const = 0;
  /// From 1.
  virtual int64_t epoch() const = 0;
  /// Of `train.duration`, from 0 to 1.
  virtual double share_done() const = 0;

  /// Asks for a checkpoint of this step under `name`, once all hooks have seen it.
  virtual void save_as(std::string name) = 0;
};

/// Follows a run, and may ask it to save or stop. Override what you need. Hooks live on rank 0 alone, and see
/// the results of all ranks.
class Hook {
 public:
  static constexpr std::string_view kKind = "hook";
  struct Context {
    fs::path folder;                   ///< The run's. Write nothing there before `on_start`.
    std::vector<std::string> metrics;  ///< What evaluations will report; empty if there will be none.
  };

  /// The priority of the hooks that write and show records.
  static constexpr int kReporting = -100;

  virtual ~Hook() = default;

  /// Hooks are called from the lowest priority up, and in the recipe's order within one.
  virtual int priority() const { return 0; }

  virtual void on_start(Run& /*run*/) {}
  virtual void on_step(Run& /*run*/) {}
  virtual void on_record(Run& /*run*/, const Record& /*record*/) {}
  /// Not called if the run fails.
  virtual void on_end(Run& /*run*/) {}

  /// A reason ends the run for good. Derive it from the saved state, so that it holds after a resume too.
  virtual std::optional<std::string> reason_to_stop() const { return std::nullopt; }

  /// What a checkpoint keeps the state under; empty for a hook without any. A hook whose key is not in the
  /// checkpoint starts afresh, so the key should name whatever option would make old state meaningless.
  virtual std::string state_key() const { return ""; }
  virtual Json save() { return nullptr; }
  /// Called before `on_start`.
  virtual void restore(const Json& /*state*/) {}
};

}  // namespace stoker
