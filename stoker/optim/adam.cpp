#include "stoker/optim/adam.h"

#include <cmath>

#include "stoker/kernels/updates.h"

namespace stoker {
namespace {

class Adam final : public Optimizer {
 public:
  Adam(const AdamOptions& options, const Context& context, bool decoupled)
      : Optimizer(options, context), mean_(add_state("exp_avg")), square_mean_(add_state("exp_avg_sq")) {
    if (options.betas.size() != 2)
      throw OptionError("betas", "must be two numbers, such as [0.9, 0.999]; got {}", options.betas);
    rule_ = {.decoupled = decoupled, .beta1 = options.betas[0], .beta2 = options.betas[1], .epsilon = options.eps};
  }

 private:
  void apply(const Update& update) override {
    rule_.lr = update.lr;
    rule_.weight_decay = update.weight_decay;
    rule_.correction1 = 1 - std::pow(rule_.beta1, update.number);
    rule_.correction2 = 1 - std::pow(rule_.beta2, update.number);
    kernels::adam_update(update.values, update.gradients, slice(mean_, update.range), slice(square_mean_, update.range),
                         rule_);
  }

  at::Tensor mean_;
  at::Tensor square_mean_;
  kernels::AdamRule rule_;
};

}  // namespace

void AdamOptions::describe(Fields& fields) {
  OptimizerOptions::describe(fields);
  fields.add("betas", betas, "How slowly the means of the gradient and of its square forget").at_least(0).below(1);
  fields.add("eps", eps, "Added to the divisor").at_least(1e-30);
}

std::unique_ptr<Optimizer> AdamOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Adam>(*this, context, /*decoupled=*/false);
}

std::unique_ptr<Optimizer> AdamWOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Adam>(*this, context, /*decoupled=*/true);
}

}  // namespace stoker
