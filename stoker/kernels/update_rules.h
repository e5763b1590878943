#pragma once

#include <cstdint>

namespace stoker::kernels {

/// The settings of one SGD step, with the meanings of `torch.optim.SGD`.
struct SgdRule {
  double lr = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
};

/// The settings of step number t of Adam, with the meanings of `torch.optim.Adam`.
struct AdamRule {
  double lr = 0;
  double weight_decay = 0;
  bool decoupled = false;  ///< Whether decay shrinks the weights, as in AdamW, instead of being added to the gradient.
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double correction1 = 1;  ///< The first moment's bias correction, 1 - beta1^t.
  double correction2 = 1;  ///< The second moment's bias correction, 1 - beta2^t.
  int64_t step = 0;        ///< The step number t, or 0 if there is no bias correction.
};

}  // namespace stoker::kernels
