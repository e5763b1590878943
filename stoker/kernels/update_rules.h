#pragma once

namespace stoker::kernels {

struct SgdRule {
  double lr = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
};

struct AdamRule {
  double lr = 0;
  double weight_decay = 0;
  bool decoupled = false;  ///< Decay shrinks the weights (AdamW) instead of joining the gradient.
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double correction1 = 1;  ///< 1 - beta1^t
  double correction2 = 1;  ///< 1 - beta2^t
};

}  // namespace stoker::kernels
