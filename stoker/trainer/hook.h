#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/files.h"
#include "stoker/trainer/record.h"

namespace stoker {

class Trainer;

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

  virtual void on_start(Trainer& /*trainer*/) {}
  virtual void on_step(Trainer& /*trainer*/) {}
  virtual void on_record(Trainer& /*trainer*/, const Record& /*record*/) {}
  /// Not called if the run fails.
  virtual void on_end(Trainer& /*trainer*/) {}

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
