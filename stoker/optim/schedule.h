#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/config/duration.h"
#include "stoker/config/watch.h"
#include "stoker/data/batch_plan.h"

namespace stoker {

/// Gives the learning rate of each update: a curve that subclasses define, with a linear warm-up.
class Schedule {
 public:
  static constexpr std::string_view kKind = "schedule";

  struct Context {
    double lr = 0;  ///< The optimizer's learning rate.
    BatchPlan plan;
    Duration duration;                 ///< The length of the run.
    std::vector<std::string> metrics;  ///< The metrics that evaluations will report.

    /// Converts `length`, the value of the option `key`, to steps. Throws for a wall-clock time, which would make the
    /// result depend on the machine.
    int64_t steps(const std::string& key, const Duration& length) const;
  };

  virtual ~Schedule() = default;

  /// Returns the learning rate for the update that follows `updates` earlier ones. During a warm-up of n steps, update
  /// i (counted from 1) gets i/n of the curve's value.
  double rate(int64_t updates) const;

  /// Called after each evaluation. A schedule that reacts to metrics must also implement `state` and `restore`.
  virtual void observe(const Metrics& /*metrics*/, int64_t /*step*/) {}
  virtual Json state() const { return nullptr; }
  virtual void restore(const Json& /*state*/) {}

 protected:
  explicit Schedule(int64_t warmup_steps) : warmup_steps_(warmup_steps) {}

 private:
  virtual double curve(int64_t updates) const = 0;

  int64_t warmup_steps_;
};

/// The options that every schedule has.
struct ScheduleOptions {
  using Kind = Schedule;

  Duration warmup;

  void describe(Fields& fields);
  /// Returns a stateless schedule that follows `curve(updates)`, with this warm-up applied.
  std::unique_ptr<Schedule> following(const Schedule::Context& context, std::function<double(int64_t)> curve) const;
};

}  // namespace stoker
