#pragma once

#include <optional>
#include <vector>

#include "stoker/optim/schedule.h"

namespace stoker {

struct ConstantScheduleOptions : ScheduleOptions {
  static constexpr auto kName = "constant";
  static constexpr auto kHelp = "Keeps the learning rate at optimizer.lr";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

/// The options of a schedule whose learning rate never falls below `end_lr`.
struct FallingScheduleOptions : ScheduleOptions {
  double end_lr = 0;

  void describe(Fields& fields);
  /// Returns `end_lr`. Throws if it is above the optimizer's learning rate.
  double floor(const Schedule::Context& context) const;
};

/// The options of a schedule that decays until the point `over`, and is constant afterwards.
struct DecayOptions : FallingScheduleOptions {
  std::optional<Duration> over;

  void describe(Fields& fields);
  /// Returns a schedule that decays from the full rate at the end of the warm-up to `end_lr` at `over`. `remaining`
  /// maps the progress, from 0 to 1, to the part of the decay that is left, from 1 to 0.
  std::unique_ptr<Schedule> decay_to_end(const Schedule::Context& context,
                                         std::function<double(double)> remaining) const;
  /// Returns a schedule whose rate is the full rate times `share(updates)`. It stops changing at `over`, and never
  /// falls below `end_lr`.
  std::unique_ptr<Schedule> open_ended(const Schedule::Context& context, std::function<double(int64_t)> share) const;
};

struct CosineScheduleOptions : DecayOptions {
  static constexpr auto kName = "cosine";
  static constexpr auto kHelp = "Decays the learning rate along half a cosine wave, starting at the end of the warm-up";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct PolynomialScheduleOptions : DecayOptions {
  static constexpr auto kName = "polynomial";
  static constexpr auto kHelp =
      "Decays the learning rate as (1 - progress)^power, starting at the end of the warm-up; linear by default";

  double power = 1;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct StepScheduleOptions : DecayOptions {
  static constexpr auto kName = "step";
  static constexpr auto kHelp = "Multiplies the learning rate by a factor at each milestone";

  std::vector<Duration> milestones;
  double factor = 0.1;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct ExponentialScheduleOptions : DecayOptions {
  static constexpr auto kName = "exponential";
  static constexpr auto kHelp = "Multiplies the learning rate by a factor at a fixed interval";

  double factor = 0.9;
  Duration every = Duration::epochs(1);
  bool smooth = false;

  void describe(Fields& fields);
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct InverseSqrtScheduleOptions : DecayOptions {
  static constexpr auto kName = "inverse_sqrt";
  static constexpr auto kHelp = "Multiplies the learning rate by sqrt(warm-up steps / step) after the warm-up";

  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

struct PlateauScheduleOptions : FallingScheduleOptions {
  static constexpr auto kName = "plateau";
  static constexpr bool kNeedsValidation = true;
  static constexpr auto kHelp = "Multiplies the learning rate by a factor when an evaluation metric stops improving";

  WatchOptions watch;
  int64_t patience = 2;
  double factor = 0.1;

  void describe(Fields& fields);
  void complete() { watch.complete(); }
  std::unique_ptr<Schedule> build(const Schedule::Context& context) const;
};

}  // namespace stoker
