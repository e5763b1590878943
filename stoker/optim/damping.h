#pragma once

#include <optional>

#include "stoker/config/registry.h"
#include "stoker/optim/schedule.h"

namespace stoker {

/// THOR's damping: either a number, or a schedule. A schedule takes its initial value from `start`, and uses `end` in
/// place of `end_lr`. For example: `{type: polynomial, start: 0.05, end: 1e-6}`.
struct Damping {
  double start = 0;
  std::optional<Choice<Schedule>> schedule;

  /// Returns the schedule, or null if the damping is a constant.
  std::unique_ptr<Schedule> build(Schedule::Context run) const;
};

template <>
struct Codec<Damping> {
  static std::string expected() { return "a number, or a schedule with a start and perhaps an end"; }
  static void read(const Source& source, const Registry& registry, Damping& target);
  static Value write(const Damping& damping, Selection selection);
};

}  // namespace stoker
