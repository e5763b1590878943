#pragma once

#include <optional>

#include "stoker/base/registry.h"
#include "stoker/optim/schedule.h"

namespace stoker {

/// A number, or a schedule with its `start`, and `end` for `end_lr`: `{type: polynomial, start: 0.05, end: 1e-6}`.
struct Damping {
  double start = 0;
  std::optional<Choice<Schedule>> schedule;

  /// Null for a number.
  std::unique_ptr<Schedule> build(Schedule::Context run) const;
};

template <>
struct Codec<Damping> {
  static std::string expected() { return "a number, or a schedule with a start and perhaps an end"; }
  static void read(const Source& source, const Registry& registry, Damping& target);
  static Value write(const Damping& damping, Selection selection);
};

}  // namespace stoker
