#pragma once

#include <optional>
#include <string>

#include "stoker/base/error.h"
#include "stoker/comm/group.h"

namespace stoker {

/// An error that was caught on some rank.
struct Failure {
  int64_t rank = 0;
  int status = 1;  ///< The exit status for the job.
  std::string message;
};

/// Thrown on the leader (rank 0), from a collective, when another rank has reported a failure.
class ReportedFailure : public Error {
 public:
  explicit ReportedFailure(const Failure& failure)
      : Error("{}", failure.message), rank_(failure.rank), status_(failure.status) {}

  Failure failure() const { return {rank_, status_, what()}; }

 private:
  int64_t rank_;
  int status_;
};

/// This process's membership in a job: the ranks that Stoker, `mpirun` or `srun` started together. Without a launcher,
/// the job has one rank. A process creates at most one `Job`. While that exists, only the leader's log is shown.
class Job {
 public:
  /// How long a failed rank usually waits for the leader to end the job.
  static constexpr double kReportSeconds = 3;

  /// Whether a launcher started this process as one of several.
  static bool is_launched();

  /// Returns NAME=value pairs for a child's environment, which stop the child from treating itself as a launched rank.
  static std::vector<std::string> standalone_environment();
  /// Returns the MPI library's name and version.
  static std::string library();
  /// Returns the `mpirun` that belongs to the MPI library, even if another one is on the PATH.
  static std::string launcher();

  /// Joins the other ranks, and divides this host's cores among its ranks; see `available_cores`.
  Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Waits for the other ranks to finish.
  ~Job();

  const Group& world() const { return world_; }

  /// Reports a failure so that exactly one rank prints it, even if several fail. On the leader, this returns at once.
  /// Any other rank sends the failure to the leader and waits to be terminated; it returns only if that does not
  /// happen.
  void report(const Failure& failure) const;
  /// Terminates every rank at once.
  [[noreturn]] static void abort(int status);

  /// Returns how long a rank waits for another before it gives up.
  static double timeout_seconds();
  static void set_timeout(double seconds);
  /// Throws `ReportedFailure` if another rank has reported a failure. Code that waits for other ranks polls this.
  static void throw_reported_failure();

 private:
  Group world_;
};

}  // namespace stoker
