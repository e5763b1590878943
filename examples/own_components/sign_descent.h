#pragma once

#include <stoker/stoker.h>

/// A custom optimizer. It updates flat ranges of elements, so it works under ZeRO without changes. State that is
/// created with `add_state` is saved in checkpoints.
class SignDescent : public stoker::Optimizer {
 public:
  SignDescent(const stoker::OptimizerOptions& options, const Context& context) : Optimizer(options, context) {}

 private:
  void apply(const std::vector<Update>& updates, int64_t /*number*/) override {
    for (const Update& update : updates) {
      const at::Tensor mean = stoker::slice(mean_, update.range).lerp_(update.gradients, 0.1);
      update.values.mul_(1 - update.lr * update.weight_decay).sub_(mean.sign(), update.lr);
    }
  }

  at::Tensor mean_ = add_state("mean");
};

struct SignDescentOptions : stoker::OptimizerOptions {
  static constexpr auto kName = "sign_descent";
  static constexpr auto kHelp = "Takes steps of a fixed size, opposite to the sign of the gradient's moving average";

  std::unique_ptr<stoker::Optimizer> build(const stoker::Optimizer::Context& context) const {
    return std::make_unique<SignDescent>(*this, context);
  }
};
