#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stoker/config/codec.h"

namespace stoker {

/// The progress of a run, in each of the units that a `Duration` can have.
struct Position {
  int64_t steps = 0;
  int64_t samples = 0;
  double epochs = 0;
  double seconds = 0;
  double tokens = 0;  ///< Each sample counts with the mean length of the training samples.
};

/// A length of training: "10 epochs", "500 steps", "20000 samples", "2000000 tokens" or "30 minutes".
struct Duration {
  enum class Unit : uint8_t { kSteps, kSamples, kTokens, kEpochs, kSeconds, kMinutes, kHours };

  double amount = 0;
  Unit unit = Unit::kSteps;

  static Duration steps(double amount) { return {amount, Unit::kSteps}; }
  static Duration epochs(double amount) { return {amount, Unit::kEpochs}; }
  static std::optional<Duration> parse(std::string_view text);

  bool is_time() const { return unit >= Unit::kSeconds; }
  /// Returns the duration in seconds. It requires `is_time()`.
  double seconds() const { return 1 / share({.seconds = 1}); }
  std::string str() const;

  /// Returns `position` divided by this duration: 0.5 when halfway, and 1 or more once the duration has been reached.
  double share(const Position& position) const;
  bool reached(const Position& position) const { return share(position) >= 1; }
  /// Whether a whole multiple of this duration lies in (from, to], so that a periodic event is due.
  bool crosses_multiple(const Position& from, const Position& to) const;
};

template <>
struct Codec<Duration> {
  static std::string expected() { return "a duration"; }
  static void read(const Source& source, const Registry& registry, Duration& target);
  static Value write(const Duration& duration, Selection /*selection*/) { return Value::scalar(duration.str()); }
};

}  // namespace stoker
