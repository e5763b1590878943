#pragma once

#include <functional>

#include "stoker/base/random.h"
#include "tests/support/checks.h"

namespace stoker::test {

/// Calls `body` once for each instruction set that this machine can run, with the same random tensors.
void on_each_instruction_set(const std::function<void()>& body);

/// Draws whole numbers from [low, high], one after another.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}
  int64_t operator()(int64_t low, int64_t high) { return low + random_.below(count_++, high - low + 1); }
  bool flip() { return (*this)(0, 1) == 1; }

 private:
  Random random_;
  int64_t count_ = 0;
};

using Operation = std::function<at::Tensor(const Tensors&)>;

/// Runs `operation` on float32 inputs, which take the tuned kernels, and on float64 copies, which take plain ATen.
/// The results and every gradient must agree: both as autograd returns them, and when added in place to a `.grad`.
void expect_matches_aten(const Operation& operation, const Tensors& inputs, double tolerance = 2e-5);

/// The same with the inputs numbered in `activations` as bfloat16. Both sides start from values that it can hold.
/// `roundings` is how often a value is stored as bfloat16 on its way through.
void expect_bf16_matches_aten(const Operation& operation, Tensors inputs, const std::vector<size_t>& activations,
                              int roundings = 1);

}  // namespace stoker::test
