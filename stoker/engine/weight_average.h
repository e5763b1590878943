#pragma once

#include "stoker/optim/parameter_store.h"

namespace stoker {

/// A moving average of the weights and of the floating-point buffers, such as batch norms' statistics. Each rank keeps
/// that of the values that it owns.
class WeightAverage {
 public:
  /// While the average is in the model, what training goes on from is checkpointed under this name.
  static constexpr auto kState = "unaveraged";

  WeightAverage(const ParameterStore& parameters, const NamedTensors& buffers, double decay);

  /// Call this after update `number`, counted from 1. The new weights get a share of 1 - decay, or 9 / (8 + number)
  /// while that is more, so that the first ones are soon forgotten.
  void take_in(int64_t number) const;

  /// Exchanges what is kept here with what the model has.
  void swap() const;

  /// Laid out like an optimizer's state.
  const at::Tensor& values() const { return values_; }
  const NamedTensors& buffers() const { return buffers_; }

 private:
  double decay_;
  at::Tensor values_;
  NamedTensors buffers_;
  std::vector<std::pair<at::Tensor, at::Tensor>> pairs_;  // The model's, and ours.
};

}  // namespace stoker
