#pragma once

#include <stoker/stoker.h>

/// A custom learning-rate schedule.
struct Sawtooth : stoker::ScheduleOptions {
  static constexpr auto kName = "sawtooth";
  static constexpr auto kHelp = "Lowers the learning rate linearly to zero, and then restarts at the full rate";

  stoker::Duration period = stoker::Duration::epochs(1);

  void describe(stoker::Fields& fields) {
    ScheduleOptions::describe(fields);
    fields.add("period", period, "The duration from one restart to the next").above(0);
  }

  std::unique_ptr<stoker::Schedule> build(const stoker::Schedule::Context& context) const {
    return following(context, [lr = context.lr, steps = context.steps("period", period)](int64_t updates) {
      return lr * static_cast<double>(steps - updates % steps) / static_cast<double>(steps);
    });
  }
};
