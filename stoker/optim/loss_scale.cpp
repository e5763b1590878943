#include "stoker/optim/loss_scale.h"

#include <algorithm>

#include "stoker/base/error.h"

namespace stoker {

void LossScaleOptions::describe(Fields& fields) {
  fields.add("type", type, "dynamic lowers the scale on an overflow, and raises it after a window without one");
  fields.add("scale", scale, "The factor on the loss; for dynamic, the first one").at_least(1).at_most(1e38);
  fields.add("factor", factor, "By how much dynamic changes the scale").above(1);
  fields.add("window", window, "Steps without an overflow, after which dynamic raises the scale").at_least(1);
  fields.add("skip_overflow", skip_overflow, "Leave out an update whose gradient is not finite");
}

void LossScaleOptions::complete() const {
  if (type == Scaling::kDynamic && !skip_overflow)
    throw OptionError("skip_overflow", "must be true for a dynamic scale, which overflows on purpose; use type: fixed");
}

void LossScale::observe(bool overflowed) {
  state_.clean_in_a_row = overflowed ? 0 : state_.clean_in_a_row + 1;
  state_.skipped_in_a_row = overflowed ? state_.skipped_in_a_row + 1 : 0;
  if (overflowed) ++state_.skipped;
  if (state_.skipped_in_a_row == kMostSkipsInARow) {
    throw Diverged(
        "training is stuck: the gradient overflowed in {} steps in a row, the last at a loss scale of {:g}. Lower {}, "
        "or use train.precision=bf16",
        kMostSkipsInARow, state_.scale, state_.scale > 1 ? "train.loss_scale.scale" : "optimizer.lr");
  }
  if (options_.type != Scaling::kDynamic) return;
  if (overflowed) state_.scale = std::max(1.0, state_.scale / options_.factor);
  if (state_.clean_in_a_row < options_.window) return;
  state_.scale *= options_.factor;
  state_.clean_in_a_row = 0;
}

Json LossScale::state() const {
  Json state = state_;
  state["is_dynamic"] = options_.type == Scaling::kDynamic;
  return state;
}

void LossScale::restore(const Json& state) {
  const double own = state_.scale;
  state_ = state;
  // A branch may have another kind of scale than its origin.
  if (options_.type != Scaling::kDynamic || !state.value("is_dynamic", false)) state_.scale = own;
}

}  // namespace stoker
