#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <span>
#include <string>

/// The operators that an exported graph may call. They are listed, so that a file can do nothing but mathematics.
namespace stoker::graph {

/// Returns LibTorch's operator for a target such as "torch.ops.aten.add.Tensor", or nothing if it is not allowed.
std::optional<c10::OperatorHandle> find_operator(const std::string& target);

/// A function of sizes and other numbers, such as the product of the batch size and the number of heads.
struct Arithmetic {
  size_t arguments;
  double (*compute)(double a, double b);
};

/// Returns the function for a target such as "_operator.mul", or null.
const Arithmetic* find_arithmetic(const std::string& target);

/// Whether an operator of this name multiplies by a matrix or a filter.
bool is_product(const std::string& name);

/// Returns the FLOPs of one call of such an operator, given its arguments and its first result.
int64_t count_flops(const std::string& name, std::span<const c10::IValue> arguments, const at::Tensor& result);

}  // namespace stoker::graph
