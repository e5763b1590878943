#pragma once

#include <optional>
#include <vector>

#include "stoker/optim/schedule.h"

namespace stoker {

struct ConstantScheduleOptions : ScheduleOptions {
  static constexpr auto kName = "constant";
  static constexpr auto kHelp = "The optimizer's rate throughout";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

/// A schedule whose rate never falls below a floor.
struct FallingScheduleOptions : ScheduleOptions {
  double end_lr = 0;

  void describe(Fields& fields);
  /// `end_lr`, checked against the optimizer's rate.
  double floor(const Schedule::Context& context) const;
};

/// A schedule that falls until a given point, and then stays.
struct DecayOptions : FallingScheduleOptions {
  std::optional<Duration> over;

  void describe(Fields& fields);
  /// From the full rate at the end of the warm-up to `end_lr`, as `remaining` goes from 1 to 0 on [0, 1].
  std::unique_ptr<Schedule> spanning(const Schedule::Context& context, std::function<double(double)> remaining) const;
  /// The full rate times `share(updates)`, which stops moving at `over` or `end_lr`.
  std::unique_ptr<Schedule> open_ended(const Schedule::Context& context, std::function<double(int64_t)> share) const;
};

struct CosineScheduleOptions : DecayOptions {
  static constexpr auto kName = "cosine";
  static constexpr auto kHelp = "Half a cosine wave, from the end of the warm-up";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct PolynomialScheduleOptions : DecayOptions {
  static constexpr auto kName = "polynomial";
  static constexpr auto kHelp = "(1 - progress)^power, from the end of the warm-up; linear by default";

  double power = 1;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct StepScheduleOptions : DecayOptions {
  static constexpr auto kName = "step";
  static constexpr auto kHelp = "Multiplies the rate by a factor at each milestone";

  std::vector<Duration> milestones;
  double factor = 0.1;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct ExponentialScheduleOptions : DecayOptions {
  static constexpr auto kName = "exponential";
  static constexpr auto kHelp = "Multiplies the rate by a factor at a fixed interval";

  double factor = 0.9;
  Duration every = Duration::epochs(1);
  bool smooth = false;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct InverseSqrtScheduleOptions : DecayOptions {
  static constexpr auto kName = "inverse_sqrt";
  static constexpr auto kHelp = "sqrt(warm-up steps / step), after the warm-up";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct PlateauScheduleOptions : FallingScheduleOptions {
  static constexpr auto kName = "plateau";
  static constexpr bool kNeedsValidation = true;
  static constexpr auto kHelp = "Multiplies the rate by a factor when a metric stops improving";

  WatchOptions watch;
  int64_t patience = 2;
  double factor = 0.1;

  void describe(Fields& fields);
  void complete() { watch.complete(); }
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

}  // namespace stoker
