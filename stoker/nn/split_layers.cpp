#include "stoker/nn/split_layers.h"

#include "stoker/base/error.h"

namespace stoker::nn {

ColumnLinear::ColumnLinear(int64_t in, const Division& out, Initializer initializer)
    : group_(out.group),
      affine_{declare("weight", {out.whole, in}, initializer, {Role::kDense}, {0, out.own}),
              declare("bias", {out.whole}, Initializer::constant(0), {}, {0, out.own})} {}

at::Tensor ColumnLinear::forward(const at::Tensor& x, Activation activation) const {
  return kernels::linear(kernels::fan_out(x, group_), {affine_}, activation);
}

at::Tensor ColumnLinear::side_by_side(const at::Tensor& x,
                                      std::initializer_list<std::shared_ptr<ColumnLinear>> layers) {
  std::vector<kernels::Affine> affines;
  for (const auto& layer : layers) affines.push_back(layer->affine_);
  return kernels::linear(kernels::fan_out(x, (*layers.begin())->group_), affines);
}

RowLinear::RowLinear(const Division& in, int64_t out, Initializer initializer)
    : group_(in.group),
      affine_{declare("weight", {out, in.whole}, initializer, {Role::kDense}, {1, in.own}),
              declare("bias", {out}, Initializer::constant(0))} {}

at::Tensor RowLinear::forward(const at::Tensor& x) const {
  // The sum must have the bias once, and every rank its gradient.
  const at::Tensor& bias = affine_.bias;
  return kernels::fan_in(kernels::linear(x, affine_.weight, group_.is_leader() ? bias : bias - bias.detach()), group_);
}

SplitEmbedding::SplitEmbedding(const Division& vocabulary, int64_t size, Initializer initializer)
    : vocabulary_(vocabulary),
      weight_(declare("weight", {vocabulary.whole, size}, initializer, {Role::kEmbedding}, {0, vocabulary.own})) {}

at::Tensor SplitEmbedding::forward(const at::Tensor& ids) const {
  if (!vocabulary_.is_divided()) return kernels::take_rows(weight_, ids);
  if (!Division::none(vocabulary_.whole).has(ids).all().item<bool>())
    throw Error("SplitEmbedding: the ids must be from 0 to {}; got up to {}", vocabulary_.whole - 1,
                ids.max().item<int64_t>());
  const at::Tensor is_own = vocabulary_.has(ids).unsqueeze(1).to(weight_.options(), /*non_blocking=*/true);
  return kernels::fan_in(kernels::take_rows(weight_, vocabulary_.place_of(ids)) * is_own, vocabulary_.group);
}

}  // namespace stoker::nn
