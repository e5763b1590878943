#include "stoker/optim/adam.h"

#include <cmath>

#include "stoker/kernels/updates.h"

namespace stoker {
namespace {

class Adam final : public Optimizer {
 public:
  Adam(const AdamOptions& options, const Context& context)
      : Optimizer(options, context),
        options_(options),
        mean_(add_state("exp_avg")),
        square_mean_(add_state("exp_avg_sq")) {}

 private:
  void apply(const std::vector<Update>& updates, int64_t number) override {
    for (const UpdateList& list : by_settings(updates)) {
      kernels::adam_update({list.values, list.gradients, list.parts_of(mean_), list.parts_of(square_mean_)},
                           options_.rule(list.lr, list.weight_decay, number));
    }
  }

  AdamOptions options_;
  at::Tensor mean_;
  at::Tensor square_mean_;
};

}  // namespace

void AdamOptions::describe(Fields& fields) {
  OptimizerOptions::describe(fields);
  fields.add("betas", betas, "The decay rates of the moving averages of the gradient and of its square")
      .at_least(0)
      .below(1);
  fields.add("eps", eps, "A small number added to the denominator for numerical stability").at_least(1e-30);
  fields.add("bias_correction", bias_correction,
             "Correct the moving averages for having started at zero. BERT's original optimizer does not do this");
}

void AdamOptions::complete() const {
  if (betas.size() != 2) throw OptionError("betas", "must be two numbers, such as [0.9, 0.999]; got {}", betas);
}

kernels::AdamRule AdamOptions::rule(double rate, double decay, int64_t number) const {
  const auto correction = [&](double beta) { return bias_correction ? 1 - std::pow(beta, number) : 1; };
  return {rate,
          decay,
          decouples_decay,
          betas.at(0),
          betas.at(1),
          eps,
          correction(betas[0]),
          correction(betas[1]),
          bias_correction ? number : 0};
}

std::unique_ptr<Optimizer> AdamOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Adam>(*this, context);
}

}  // namespace stoker
