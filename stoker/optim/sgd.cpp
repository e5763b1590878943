#include "stoker/optim/sgd.h"

#include "stoker/kernels/updates.h"

namespace stoker {
namespace {

class Sgd final : public Optimizer {
 public:
  Sgd(const SgdOptions& options, const Context& context)
      : Optimizer(options, context),
        options_(options),
        velocity_(options.momentum > 0 ? add_state("momentum_buffer") : at::Tensor()) {}

 private:
  void apply(const std::vector<Update>& updates, int64_t /*number*/) override {
    for (const UpdateList& list : by_settings(updates)) {
      kernels::sgd_update(list.values, list.gradients, list.parts_of(velocity_),
                          {list.lr, list.weight_decay, options_.momentum, options_.nesterov});
    }
  }

  SgdOptions options_;
  at::Tensor velocity_;
};

}  // namespace

void SgdOptions::describe(Fields& fields) {
  OptimizerOptions::describe(fields);
  fields.add("momentum", momentum, "The fraction of the previous step's velocity that is kept; 0 turns momentum off")
      .at_least(0)
      .below(1);
  fields.add("nesterov", nesterov, "Use Nesterov momentum, which needs a momentum above 0");
}

std::unique_ptr<Optimizer> SgdOptions::build(const Optimizer::Context& context) const {
  if (nesterov && momentum == 0) throw OptionError("nesterov", "needs momentum; set it above 0, such as 0.9");
  return std::make_unique<Sgd>(*this, context);
}

}  // namespace stoker
