#pragma once

#include "stoker/optim/parameter_store.h"

namespace stoker {

/// An exponential moving average of the weights and of the floating-point buffers, such as batch norms' statistics.
/// Each rank keeps the average of the values that it owns.
class WeightAverage {
 public:
  /// A checkpoint has the average as its model, and the weights that training continues from under this name.
  static constexpr auto kState = "unaveraged";

  WeightAverage(const ParameterStore& parameters, const NamedTensors& buffers, double decay);

  /// Adds the weights after update `number`, counted from 1. They get a share of 1 - decay, or 9 / (8 + number) while
  /// that is more, so that the initial weights are soon forgotten.
  void update(int64_t number) const;
  /// Exchanges the values that are kept here with the model's.
  void swap() const;

  /// Returns the values that are kept here, laid out like an optimizer's state.
  const at::Tensor& values() const { return values_; }
  const NamedTensors& buffers() const { return buffers_; }

 private:
  double decay_;
  at::Tensor values_;
  NamedTensors buffers_;
  std::vector<std::pair<at::Tensor, at::Tensor>> pairs_;  // Each of the model's tensors, and its average.
};

}  // namespace stoker
