#include "stoker/optim/muon.h"

#include <algorithm>
#include <cmath>

#include "stoker/kernels/matrices.h"
#include "stoker/kernels/updates.h"

namespace stoker {
namespace {

/// Returns whether each entry is a hidden matrix: a matrix that is neither an embedding nor part of the output layer.
std::vector<bool> find_hidden_matrices(const ParameterStore& parameters, const std::vector<std::string>& excepted) {
  std::vector<bool> hidden;
  for (const ParameterStore::Entry& entry : parameters.entries()) {
    const kernels::Role role = entry.purpose.role;
    hidden.push_back(entry.tensor.dim() > 1 && role != kernels::Role::kEmbedding && role != kernels::Role::kAdditive &&
                     !entry.purpose.is_output_layer && !selects(excepted, entry.name));
  }
  return hidden;
}

class Muon final : public Optimizer {
 public:
  Muon(const MuonOptions& options, const Context& context)
      : Optimizer(options, context, Needs::kMatrices),
        options_(options),
        is_hidden_(find_hidden_matrices(context.parameters, options.adamw)),
        mean_(add_state("exp_avg")),
        square_mean_(add_state("exp_avg_sq")) {}

 private:
  bool is_hidden(int64_t tensor) const { return is_hidden_[static_cast<size_t>(tensor)]; }

  void apply(const std::vector<Update>& updates, int64_t number) override {
    const at::Tensor directions = copy_gradients();
    std::vector<Update> matrices;
    std::vector<Update> others;
    for (const Update& update : updates) (is_hidden(update.tensor) ? matrices : others).push_back(update);
    for (const UpdateList& list : by_settings(others)) {
      kernels::adam_update({list.values, list.gradients, list.parts_of(mean_), list.parts_of(square_mean_)},
                           options_.rule(list.lr * options_.adamw_lr_scale, list.weight_decay, number));
    }
    const std::vector<UpdateList> lists = by_settings(matrices);
    for (const UpdateList& list : lists) {
      const Tensors momenta = list.parts_of(mean_);
      at::_foreach_mul_(momenta, options_.momentum);
      at::_foreach_add_(momenta, list.gradients);
      at::_foreach_add_(list.parts_of(directions), momenta, options_.momentum);
    }
    change_whole_tensors(directions, [&](const ParameterStore::Entry& entry, const at::Tensor& direction) {
      if (!is_hidden(&entry - parameters().entries().data())) return;
      // The matrix is taken as it lies in memory, since the order of the columns makes no difference.
      const int64_t out = direction.size(0);
      const int64_t in = direction.numel() / out;
      const at::Tensor matrix = direction.as_strided({out, in}, {in, 1});
      matrix.copy_(kernels::orthogonalize(matrix));
      if (out > in) matrix.mul_(std::sqrt(static_cast<double>(out) / static_cast<double>(in)));
    });
    for (const UpdateList& list : lists)
      kernels::sgd_update(list.values, list.parts_of(directions), {}, {list.lr, list.weight_decay});
  }

  MuonOptions options_;
  std::vector<bool> is_hidden_;
  at::Tensor mean_;  // A hidden matrix's momentum.
  at::Tensor square_mean_;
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
