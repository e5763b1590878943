#pragma once

#include "stoker/tasks/supervised.h"

namespace stoker {

/// A loss term as a sum, and the count that its mean is over.
struct SummedLoss {
  std::string name;  ///< It is empty for a term that is not reported by itself.
  double weight = 1;
  std::function<at::Tensor(const Tensors& outputs, const Tensors& targets)> sum;
  /// Returns the count for targets on the CPU. If this is empty, the samples are counted.
  std::function<double(const Tensors& targets)> count;
};

/// Returns all of the loss terms that the options ask for. It throws if they ask for none.
std::vector<SummedLoss> supervised_losses(const Supervised& options, const Json& schema);

}  // namespace stoker
