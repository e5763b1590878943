#include "tests/kernels/oracle.h"

#include <hwy/targets.h>
#include "stoker/kernels/policy.h"

namespace stoker::test {
namespace {

Tensors leaves(Tensors tensors, at::ScalarType type) {
  for (at::Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = tensor.to(type, false, /*copy=*/true).requires_grad_();
  }
  return tensors;
}

void expect_same_gradients(const Tensors& actual, const Tensors& expected, double times, double tolerance) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i].defined()) continue;
    EXPECT_LT(distance(actual[i].grad(), times * expected[i].grad()), tolerance) << "the gradient of input " << i;
  }
}

}  // namespace

void on_each_instruction_set(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    at::manual_seed(0);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void expect_matches_aten(const Operation& operation, const Tensors& inputs, double tolerance) {
  const Tensors exact = leaves(inputs, at::kDouble);
  const at::Tensor expected = operation(exact);
  const at::Tensor upstream = at::randn(expected.sizes());
  expected.backward(upstream.to(at::kDouble));

  const Tensors tuned = leaves(inputs, at::kFloat);
  const at::Tensor actual = operation(tuned);
  EXPECT_THAT(actual.grad_fn()->name(), HasSubstr("TunedOp"));
  EXPECT_LT(distance(actual, expected), tolerance);
  actual.backward(upstream);
  expect_same_gradients(tuned, exact, 1, tolerance);

  kernels::Policy fusing = Scoped<kernels::Policy>::current();
  fusing.fuses_gradient_accumulation = true;
  const Scoped policy(fusing);
  operation(tuned).backward(upstream);
  expect_same_gradients(tuned, exact, 2, tolerance);

  const at::NoGradGuard no_gradients;
  EXPECT_TRUE(operation(tuned).equal(actual));
}

void expect_bf16_matches_aten(const Operation& operation, Tensors inputs, const std::vector<size_t>& activations,
                              int roundings) {
  const double tolerance = roundings * 0x1p-8;  // Each is off by at most half a unit in the last place.
  for (at::Tensor& input : inputs) {
    if (input.defined()) input = input.to(at::kBFloat16);
  }
  const Tensors exact = leaves(inputs, at::kDouble);
  const at::Tensor expected = operation(exact);
  const at::Tensor upstream = at::randn(expected.sizes()).to(at::kBFloat16);
  expected.backward(upstream.to(at::kDouble));

  Tensors mixed = leaves(inputs, at::kFloat);
  for (const size_t i : activations) mixed[i] = leaves({inputs[i]}, at::kBFloat16)[0];
  const at::Tensor actual = operation(mixed);
  EXPECT_EQ(actual.scalar_type(), at::kBFloat16);
  EXPECT_LT(distance(actual, expected), tolerance);
  actual.backward(upstream);
  expect_same_gradients(mixed, exact, 1, tolerance);
}

}  // namespace stoker::test
