#pragma once

#include <optional>
#include <string>

#include "stoker/base/error.h"
#include "stoker/comm/group.h"

namespace stoker {

/// An error that was caught on some rank.
struct Failure {
  int64_t rank = 0;
  int status = 1;  ///< What to exit with.
  std::string message;
};

/// Thrown on the leader, from a collective, when another rank has reported a failure.
class ReportedFailure : public Error {
 public:
  explicit ReportedFailure(const Failure& failure)
      : Error("{}", failure.message), rank_(failure.rank), status_(failure.status) {}

  Failure failure() const { return {rank_, status_, what()}; }

 private:
  int64_t rank_;
  int status_;
};

/// This process's part in the ranks that Stoker, `mpirun` or `srun` started. Without those it is a job of one.
/// A process makes at most one. Only the leader's log is shown while it lives.
class Job {
 public:
  /// Whether a launcher started this process as one of several.
  static bool is_launched();

  /// Variables for a child process, each as NAME=value, that keep it from taking itself for one of those.
  static std::vector<std::string> standalone_environment();
  /// The MPI library's name and version.
  static std::string library();
  /// The `mpirun` that belongs to it, whatever else is on the PATH.
  static std::string launcher();

  /// Divides this host's cores among its ranks; see `available_cores`.
  Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Waits for the other ranks.
  ~Job();

  const Group& world() const { return world_; }

  /// Lets exactly one rank speak, even if several fail. This returns on the leader. Any other rank hands the
  /// failure to the leader and waits to be ended; it returns only if that does not happen.
  void report(const Failure& failure) const;
  /// Ends every rank at once.
  [[noreturn]] static void abort(int status);

  /// How long a rank waits for another before it gives up.
  static double timeout_seconds();
  static void set_timeout(double seconds);
  /// For code that waits on other ranks.
  static void throw_reported_failure();

 private:
  Group world_;
};

}  // namespace stoker
