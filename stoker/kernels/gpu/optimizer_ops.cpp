// The arithmetic of optimizers in LibTorch's multi-tensor operators, which take a whole list in one call.
#include "stoker/kernels/gpu/ops.h"
#include "stoker/kernels/matrices.h"

namespace stoker::kernels::gpu {
namespace {

void sgd_update(const Tensors& values, const Tensors& gradients, const Tensors& velocity, const SgdRule& rule) {
  at::_fused_sgd_(values, gradients, velocity, rule.weight_decay, rule.momentum, rule.lr, /*dampening=*/0,
                  rule.nesterov, /*maximize=*/false, /*is_first_step=*/false);
}

void adam_update(const AdamTensors& tensors, const AdamRule& rule) {
  // The operator computes the bias corrections from the step number. After infinitely many steps, they are 1.
  const double step = rule.step == 0 ? 1e30 : static_cast<double>(rule.step);
  const Tensors steps(tensors.values.size(), at::full({}, step, tensors.values[0].options().dtype(at::kFloat)));
  const auto call = [&](const auto& fused) {
    fused(tensors.values, tensors.gradients, tensors.mean, tensors.square_mean, Tensors(), steps, rule.lr, rule.beta1,
          rule.beta2, rule.weight_decay, rule.epsilon, /*amsgrad=*/false, /*maximize=*/false);
  };
  if (rule.decoupled) {
    call([](const auto&... arguments) { at::_fused_adamw_(arguments...); });
  } else {
    call([](const auto&... arguments) { at::_fused_adam_(arguments...); });
  }
}

/// The direction is the decay plus Adam's step, which an update at a learning rate of -1 adds to it.
void adam_direction(const AdamTensors& tensors, const AdamRule& rule, const Tensors& directions) {
  const bool adds_decay = rule.weight_decay != 0 && !rule.decoupled;
  at::_foreach_copy_(directions, tensors.values);
  at::_foreach_mul_(directions, rule.decoupled ? rule.weight_decay : 0);
  AdamRule ascent = rule;
  ascent.lr = -1;
  ascent.weight_decay = 0;
  const Tensors gradients =
      adds_decay ? at::_foreach_add(tensors.gradients, tensors.values, rule.weight_decay) : tensors.gradients;
  gpu::adam_update({directions, gradients, tensors.mean, tensors.square_mean}, ascent);
}

at::Tensor sums_of_squares(const Tensors& tensors) {
  return at::stack(at::_foreach_norm(tensors)).to(at::kDouble).square_();
}

/// In mixed precision, the iteration runs in float16. Its values are at most about 1, and it amplifies rounding errors
/// several hundredfold, so float16's three extra bits matter and bfloat16's range does not.
at::Tensor orthogonalize(const at::Tensor& matrix) {
  const auto [linear, cubic, quintic] = kNewtonSchulzCoefficients;
  at::Tensor x = matrix / (matrix.norm() + 1e-7);
  if (Scoped<Policy>::current().half) x = x.to(at::kHalf);
  for (int step = 0; step < kNewtonSchulzSteps; ++step) {
    const at::Tensor square = at::mm(x, x.t());
    x = at::addmm(x, at::addmm(square, square, square, cubic, quintic), x, linear);
  }
  return x.to(matrix.dtype());
}

}  // namespace

void add_optimizer_kernels(KernelTable& table) {
  table.sgd_update = sgd_update;
  table.adam_update = adam_update;
  table.adam_direction = adam_direction;
  table.sums_of_squares = sums_of_squares;
  table.orthogonalize = orthogonalize;
}

}  // namespace stoker::kernels::gpu
