#include "stoker/optim/loss_scale.h"

#include <algorithm>

#include "stoker/base/error.h"

namespace stoker {

void LossScaleOptions::describe(Fields& fields) {
  fields.add("type", type,
             "How the loss is scaled. dynamic lowers the scale after an overflow and raises it after a window of steps "
             "without one; fixed keeps it constant; none turns scaling off");
  fields.add("scale", scale, "The factor by which the loss is multiplied; for a dynamic scale, its initial value")
      .at_least(1)
      .at_most(1e38);
  fields
      .add("factor", factor,
           "A dynamic scale is divided by this after an overflow, and multiplied by it after a window without one")
      .above(1);
  fields.add("window", window, "A dynamic scale is raised after this many consecutive steps without an overflow")
      .at_least(1);
  fields.add("skip_overflow", skip_overflow,
             "Skip the update if the gradient is not finite. This must be true for a dynamic scale");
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
  // A run that branches from another may use a different type of scale. Only a dynamic scale is carried over.
  if (options_.type != Scaling::kDynamic || !state.value("is_dynamic", false)) state_.scale = own;
}

}  // namespace stoker
