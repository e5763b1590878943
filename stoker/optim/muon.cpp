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
    for (const Update& update : updates) {
      const at::Tensor mean = slice(mean_, update.range);
      if (is_hidden(update.tensor)) {
        slice(directions, update.range).add_(mean.mul_(options_.momentum).add_(update.gradients), options_.momentum);
      } else {
        kernels::adam_update(update.values, update.gradients, mean, slice(square_mean_, update.range),
                             options_.rule(update.lr * options_.adamw_lr_scale, update.weight_decay, number));
      }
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
    for (const Update& update : updates) {
      if (is_hidden(update.tensor))
        kernels::sgd_update(update.values, slice(directions, update.range), {}, {update.lr, update.weight_decay});
    }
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
