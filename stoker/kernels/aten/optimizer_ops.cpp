// The reference definitions of the operations in kernels/updates.h and kernels/matrices.h.
#include <cmath>

#include "stoker/kernels/aten/ops.h"

namespace stoker::kernels::aten {
namespace {

/// Updates Adam's two moments, and returns the denominator of its step.
at::Tensor move_moments(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                        const at::Tensor& square_mean, const AdamRule& rule) {
  const bool adds_decay = rule.weight_decay != 0 && !rule.decoupled;
  const at::Tensor gradient = adds_decay ? gradients.add(values, rule.weight_decay) : gradients;
  mean.lerp_(gradient, 1 - rule.beta1);
  square_mean.mul_(rule.beta2).addcmul_(gradient, gradient, 1 - rule.beta2);
  return square_mean.sqrt().div_(std::sqrt(rule.correction2)).add_(rule.epsilon);
}

void sgd_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& velocity,
                const SgdRule& rule) {
  at::Tensor direction = rule.weight_decay == 0 ? gradients : gradients.add(values, rule.weight_decay);
  if (velocity.defined()) {
    velocity.mul_(rule.momentum).add_(direction);
    direction = rule.nesterov ? direction.add(velocity, rule.momentum) : velocity;
  }
  values.add_(direction, -rule.lr);
}

void adam_update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                 const at::Tensor& square_mean, const AdamRule& rule) {
  const at::Tensor spread = move_moments(values, gradients, mean, square_mean, rule);
  if (rule.decoupled) values.mul_(1 - rule.lr * rule.weight_decay);
  values.addcdiv_(mean, spread, -rule.lr / rule.correction1);
}

void adam_direction(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& mean,
                    const at::Tensor& square_mean, const AdamRule& rule, const at::Tensor& direction) {
  const at::Tensor spread = move_moments(values, gradients, mean, square_mean, rule);
  direction.copy_(values).mul_(rule.decoupled ? rule.weight_decay : 0).addcdiv_(mean, spread, 1 / rule.correction1);
}

/// Reshapes [G, R, K] to [G, blocks, R, size].
at::Tensor split_columns(const at::Tensor& x, const at::Tensor& blocks) {
  const int64_t size = blocks.size(2);
  return at::constant_pad_nd(x, {0, blocks.size(1) * size - x.size(2)}).unflatten(2, {-1, size}).transpose(1, 2);
}

at::Tensor times_blocks(const at::Tensor& x, const at::Tensor& blocks) {
  return at::matmul(split_columns(x, blocks), blocks).transpose(1, 2).flatten(2).slice(2, 0, x.size(2));
}

void add_gram_blocks(const at::Tensor& blocks, const at::Tensor& rows) {
  const at::Tensor parts = split_columns(rows, blocks);
  blocks.add_(at::matmul(parts.transpose(2, 3), parts));
}

void multiply_by_blocks(const at::Tensor& left, const at::Tensor& matrix, const at::Tensor& right) {
  const at::Tensor half = times_blocks(matrix, right);
  matrix.copy_(left.defined() ? times_blocks(half.transpose(1, 2), left.transpose(2, 3)).transpose(1, 2) : half);
}

}  // namespace

void add_optimizer_kernels(KernelTable& table) {
  table.sgd_update = sgd_update;
  table.adam_update = adam_update;
  table.adam_direction = adam_direction;
  table.sum_of_squares = [](const at::Tensor& x) { return x.square().sum().to(at::kDouble); };
  table.matmul = [](const at::Tensor& a, const at::Tensor& b) { return at::mm(a, b); };
  table.add_gram_blocks = add_gram_blocks;
  table.multiply_by_blocks = multiply_by_blocks;
}

}  // namespace stoker::kernels::aten
