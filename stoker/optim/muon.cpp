#include "stoker/optim/muon.h"

#include <cmath>

#include "stoker/kernels/matrices.h"
#include "stoker/optim/matrix_momentum.h"

namespace stoker {
namespace {

class Muon final : public MatrixMomentum {
 public:
  Muon(const MuonOptions& options, const Context& context)
      : MatrixMomentum(
            options, context,
            {options.momentum, static_cast<const AdamOptions&>(options), options.adamw_lr_scale, options.adamw}) {}

 private:
  void to_step(const ParameterStore::Entry& /*entry*/, const at::Tensor& momentum) const override {
    // The matrix is taken as it lies in memory, since the order of the columns makes no difference.
    const int64_t out = momentum.size(0);
    const int64_t in = momentum.numel() / out;
    const at::Tensor matrix = momentum.as_strided({out, in}, {in, 1});
    matrix.copy_(kernels::orthogonalize(matrix));
    if (out > in) matrix.mul_(std::sqrt(static_cast<double>(out) / static_cast<double>(in)));
  }
};

}  // namespace

void MuonOptions::describe(Fields& fields) {
  AdamWOptions::describe(fields);
  fields.add("momentum", momentum, "The Nesterov momentum of the hidden matrices. 0 turns it off").at_least(0).below(1);
  fields
      .add("adamw_lr_scale", adamw_lr_scale,
           "The learning rate of the parameters that AdamW updates, as a fraction of lr")
      .at_least(0);
  fields.add("adamw", adamw,
             "Name patterns for more matrices that AdamW updates instead of Muon, such as a second head");
}

std::unique_ptr<Optimizer> MuonOptions::build(const Optimizer::Context& context) const {
  check_patterns_match(adamw, "adamw", context.parameters.names());
  return std::make_unique<Muon>(*this, context);
}

}  // namespace stoker
