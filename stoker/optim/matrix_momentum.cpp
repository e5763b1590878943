#include "stoker/optim/matrix_momentum.h"

#include "stoker/kernels/updates.h"

namespace stoker {

bool is_hidden_matrix(const nn::Parameter& parameter) {
  const kernels::Role role = parameter.purpose.role;
  return parameter.tensor.dim() > 1 && role != kernels::Role::kEmbedding && role != kernels::Role::kAdditive &&
         !parameter.purpose.is_output_layer;
}

MatrixMomentum::MatrixMomentum(const OptimizerOptions& options, const Context& context, Settings settings)
    : Optimizer(options, context, Needs::kMatrices),
      settings_(std::move(settings)),
      mean_(add_state("exp_avg")),
      square_mean_(add_state("exp_avg_sq")) {
  for (const ParameterStore::Entry& entry : parameters().entries())
    takes_.push_back(is_hidden_matrix(entry) && !selects(settings_.excepted, entry.name));
}

bool MatrixMomentum::takes(const ParameterStore::Entry& entry) const {
  return takes_[static_cast<size_t>(&entry - parameters().entries().data())];
}

void MatrixMomentum::apply(const std::vector<Update>& updates, int64_t number) {
  prepare(number);
  const at::Tensor directions = copy_gradients();
  std::vector<Update> matrices;
  std::vector<Update> others;
  for (const Update& update : updates)
    (takes_[static_cast<size_t>(update.tensor)] ? matrices : others).push_back(update);
  for (const UpdateList& list : by_settings(others)) {
    kernels::adam_update({list.values, list.gradients, list.parts_of(mean_), list.parts_of(square_mean_)},
                         settings_.adamw.rule(list.lr * settings_.adamw_lr_scale, list.weight_decay, number));
  }
  const std::vector<UpdateList> lists = by_settings(matrices);
  for (const UpdateList& list : lists) {
    const Tensors momenta = list.parts_of(mean_);
    at::_foreach_mul_(momenta, settings_.momentum);
    at::_foreach_add_(momenta, list.gradients);
    at::_foreach_add_(list.parts_of(directions), momenta, settings_.momentum);
  }
  change_whole_tensors(directions, [&](const ParameterStore::Entry& entry, const at::Tensor& direction) {
    if (takes(entry)) to_step(entry, direction);
  });
  for (const UpdateList& list : lists)
    kernels::sgd_update(list.values, list.parts_of(directions), {}, {list.lr, list.weight_decay});
}

}  // namespace stoker
