#pragma once

#include <exception>
#include <optional>
#include <string>

#include "stoker/comm/job.h"

namespace stoker {

/// Synchronises the state that could differ between the ranks of a run: signals, failures, the clock and the hooks'
/// requests. The training loop acts only on the values from the last `exchange`, so all ranks take the same branches.
class Agreement {
 public:
  /// The things that only rank 0 decides.
  struct LeaderView {
    double seconds = 0;       ///< The run's training time.
    bool hook_stops = false;  ///< Whether a hook has a reason to end the run.
    bool hook_saves = false;  ///< Whether a hook has asked for a checkpoint.
  };

  explicit Agreement(Group group) : group_(std::move(group)) {}

  /// Exchanges the state between the ranks. A signal or a failure on any rank applies to all, while only rank 0's
  /// `view` is used. It is a collective.
  void exchange(const LeaderView& view) {
    start(view);
    finish();
  }
  /// These two do the same in halves, between which the rank can compute. The exchange is one small all-reduce, which
  /// also adds up `counts`, and `finish` returns those sums. Only after a signal or a failure is more sent.
  void start(const LeaderView& view, const std::vector<double>& counts = {});
  std::vector<double> finish();
  /// Keeps the exception that is being handled, so that the ranks can agree on it and save before it is thrown.
  void note_failure();
  /// Throws the failure that the ranks have agreed on. It is a collective.
  [[noreturn]] void throw_failure() const;

  /// Returns rank 0's view as of the last exchange.
  const LeaderView& leader() const { return leader_; }
  /// Records that the checkpoint that a hook asked for is being written.
  void clear_save_request() { leader_.hook_saves = false; }
  /// Returns the signal that a rank has caught, or 0.
  int signal() const { return signal_; }
  bool has_failure() const { return failure_.has_value(); }
  /// Returns the file that the failure is about, if it is an `UnreadableSample`.
  const std::string& unreadable_file() const { return unreadable_file_; }
  /// Whether a signal or a failure on any rank interrupts the run.
  bool interrupts() const { return signal_ != 0 || has_failure(); }

 private:
  /// Finds out which signal or failure there is, and on which rank.
  void gather_interruptions();

  Group group_;
  at::Tensor sums_;
  std::unique_ptr<Work> all_reduce_;
  LeaderView leader_;
  int signal_ = 0;
  std::optional<Failure> failure_;  // The failure of the lowest rank that has one.
  std::string unreadable_file_;
  std::exception_ptr own_failure_;
  Json own_failure_note_;  // The description of `own_failure_` that is sent to the other ranks.
};

}  // namespace stoker
