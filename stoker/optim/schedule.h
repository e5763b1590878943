#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/duration.h"
#include "stoker/base/watch.h"
#include "stoker/data/batch_plan.h"

namespace stoker {

/// The learning rate of each update: a linear warm-up, then a curve that subclasses give.
class Schedule {
 public:
  static constexpr std::string_view kKind = "schedule";

  struct Context {
    double lr = 0;
    BatchPlan plan;
    Duration duration;                 ///< Of the run.
    std::vector<std::string> metrics;  ///< What evaluations will report.

    /// The option `key` in steps. A time is refused, since it would make the result depend on the machine.
    int64_t steps(const std::string& key, const Duration& length) const;
  };

  virtual ~Schedule() = default;

  /// For the update that follows `updates` earlier ones. Update i of a warm-up of n gets i/n of the curve.
  double rate(int64_t updates) const;

  /// Called after each evaluation. A schedule that reacts has state to save.
  virtual void observe(const Metrics& /*metrics*/, int64_t /*step*/) {}
  virtual Json state() const { return nullptr; }
  virtual void restore(const Json& /*state*/) {}

 protected:
  explicit Schedule(int64_t warmup_steps) : warmup_steps_(warmup_steps) {}

 private:
  virtual double curve(int64_t updates) const = 0;

  int64_t warmup_steps_;
};

/// What every schedule takes.
struct ScheduleOptions {
  using Kind = Schedule;

  Duration warmup;

  void describe(Fields& fields);
  /// A schedule without state, from its curve.
  std::unique_ptr<Schedule> following(const Schedule::Context& context, std::function<double(int64_t)> curve) const;
};

}  // namespace stoker
