#include "stoker/optim/schedule.h"

#include <utility>

namespace stoker {
namespace {

class FixedSchedule final : public Schedule {
 public:
  FixedSchedule(int64_t warmup_steps, std::function<double(int64_t)> function)
      : Schedule(warmup_steps), function_(std::move(function)) {}

 private:
  double curve(int64_t updates) const override { return function_(updates); }

  std::function<double(int64_t)> function_;
};

}  // namespace

int64_t Schedule::Context::steps(const std::string& key, const Duration& length) const {
  if (length.is_time()) throw OptionError(key, "must be in epochs, steps or samples; got {}", length.str());
  return plan.steps_in(length);
}

double Schedule::rate(int64_t updates) const {
  const bool warming = updates < warmup_steps_;
  return curve(updates) * (warming ? static_cast<double>(updates + 1) / static_cast<double>(warmup_steps_) : 1);
}

void ScheduleOptions::describe(Fields& fields) {
  fields.add("warmup", warmup, "Raise the learning rate linearly from zero over this duration; 0 steps turns this off");
}

std::unique_ptr<Schedule> ScheduleOptions::following(const Schedule::Context& context,
                                                     std::function<double(int64_t)> curve) const {
  return std::make_unique<FixedSchedule>(context.steps("warmup", warmup), std::move(curve));
}

}  // namespace stoker
