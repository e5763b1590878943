#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/config/options.h"

namespace stoker {

enum class Scaling : uint8_t { kNone, kFixed, kDynamic };
inline std::vector<std::string> names_of(Scaling /*unused*/) { return {"none", "fixed", "dynamic"}; }

struct LossScaleOptions {
  static constexpr auto kShorthand = "type";

  Scaling type = Scaling::kDynamic;
  double scale = 65536;
  double factor = 2;
  int64_t window = 1000;
  bool skip_overflow = true;

  void describe(Fields& fields);
  void complete() const;
};

/// The factor by which the loss is multiplied, so that small gradients do not underflow in fp16.
class LossScale {
 public:
  static constexpr int64_t kMostSkipsInARow = 50;

  explicit LossScale(const LossScaleOptions& options)
      : options_(options), state_{.scale = is_on() ? options.scale : 1} {}

  bool is_on() const { return options_.type != Scaling::kNone; }
  bool skips_overflow() const { return is_on() && options_.skip_overflow; }
  double value() const { return state_.scale; }
  /// Returns the number of steps that were skipped in the whole run.
  int64_t skipped_steps() const { return state_.skipped; }

  /// Updates the scale. Call it after each step, with the same value on all ranks. Throws `Diverged` after
  /// `kMostSkipsInARow` consecutive overflows.
  void observe(bool overflowed);

  Json state() const;
  void restore(const Json& state);

 private:
  struct State {
    double scale = 1;
    int64_t clean_in_a_row = 0;
    int64_t skipped_in_a_row = 0;
    int64_t skipped = 0;

    NLOHMANN_DEFINE_TYPE_INTRUSIVE_WITH_DEFAULT(State, scale, clean_in_a_row, skipped_in_a_row, skipped)
  };

  LossScaleOptions options_;
  State state_;
};

}  // namespace stoker
