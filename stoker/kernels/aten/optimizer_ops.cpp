// The reference definitions of the operations in kernels/updates.h and kernels/matrices.h.
#include <cmath>

#include "stoker/kernels/aten/ops.h"
#include "stoker/kernels/matrices.h"

namespace stoker::kernels::aten {
namespace {

/// Updates Adam's two moments for the tensor at position `i`, and returns the denominator of its step.
at::Tensor move_moments(const AdamTensors& tensors, size_t i, const AdamRule& rule) {
  const bool adds_decay = rule.weight_decay != 0 && !rule.decoupled;
  const at::Tensor gradient =
      adds_decay ? tensors.gradients[i].add(tensors.values[i], rule.weight_decay) : tensors.gradients[i];
  tensors.mean[i].lerp_(gradient, 1 - rule.beta1);
  tensors.square_mean[i].mul_(rule.beta2).addcmul_(gradient, gradient, 1 - rule.beta2);
  return tensors.square_mean[i].sqrt().div_(std::sqrt(rule.correction2)).add_(rule.epsilon);
}

void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule) {
  for (size_t i = 0; i < values.size(); ++i) {
    at::Tensor direction = rule.weight_decay == 0 ? gradients[i] : gradients[i].add(values[i], rule.weight_decay);
    if (!velocity.empty()) {
      velocity[i].mul_(rule.momentum).add_(direction);
      direction = rule.nesterov ? direction.add(velocity[i], rule.momentum) : velocity[i];
    }
    values[i].add_(direction, -rule.lr);
  }
}

void adam_update(const AdamTensors& tensors, const AdamRule& rule) {
  for (size_t i = 0; i < tensors.values.size(); ++i) {
    const at::Tensor spread = move_moments(tensors, i, rule);
    if (rule.decoupled) tensors.values[i].mul_(1 - rule.lr * rule.weight_decay);
    tensors.values[i].addcdiv_(tensors.mean[i], spread, -rule.lr / rule.correction1);
  }
}

void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions) {
  for (size_t i = 0; i < tensors.values.size(); ++i) {
    const at::Tensor spread = move_moments(tensors, i, rule);
    directions[i].copy_(tensors.values[i]).mul_(rule.decoupled ? rule.weight_decay : 0);
    directions[i].addcdiv_(tensors.mean[i], spread, 1 / rule.correction1);
  }
}

at::Tensor sums_of_squares(const Tensors& tensors) {
  Tensors sums;
  for (const at::Tensor& x : tensors) sums.push_back(x.square().sum());
  return at::stack(sums).to(at::kDouble);
}

/// Runs the Newton-Schulz iteration with the matrix product of the input's own implementation.
at::Tensor orthogonalize(const at::Tensor& matrix) {
  const auto product = kernels_for(matrix).matmul;
  const auto [linear, cubic, quintic] = kNewtonSchulzCoefficients;
  at::Tensor x = matrix / (matrix.norm() + 1e-7);
  for (int step = 0; step < kNewtonSchulzSteps; ++step) {
    const at::Tensor square = product(x, x.t());
    const at::Tensor polynomial = product(square, square).mul_(quintic).add_(square, cubic);
    polynomial.diagonal().add_(linear);
    x = product(polynomial, x);
  }
  return x;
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
  table.sums_of_squares = sums_of_squares;
  table.orthogonalize = orthogonalize;
  table.matmul = [](const at::Tensor& a, const at::Tensor& b) { return at::mm(a, b); };
  table.add_gram_blocks = add_gram_blocks;
  table.multiply_by_blocks = multiply_by_blocks;
}

}  // namespace stoker::kernels::aten
