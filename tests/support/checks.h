#pragma once

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <string>

#include "stoker/base/error.h"
#include "stoker/runtime/tensors.h"

namespace stoker::test {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Matches a text that has all of the fragments.
template <class... Fragments>
auto mentions(const Fragments&... fragments) {
  return ::testing::AllOf(HasSubstr(""), HasSubstr(fragments)...);
}

/// Matches a callable that throws an `InputError`, and so would exit with status 2, whose message has the fragments.
template <class... Fragments>
auto is_refused(const Fragments&... fragments) {
  return ::testing::ThrowsMessage<InputError>(mentions(fragments...));
}

/// ‖actual - expected‖ / ‖expected‖, in float64. NaN if either has one, so that any bound fails.
inline double distance(const at::Tensor& actual, const at::Tensor& expected) {
  EXPECT_EQ(actual.sizes(), expected.sizes());
  const at::Tensor reference = expected.detach().to(at::kDouble);
  return (actual.detach().to(at::kDouble) - reference).norm().item<double>() /
         std::max(reference.norm().item<double>(), 1e-30);
}

/// All floating-point tensors as one float64 vector, in the order of their names.
inline at::Tensor flatten(const NamedTensors& tensors) {
  Tensors parts;
  for (const auto& [name, tensor] : std::map(tensors.begin(), tensors.end())) {
    if (tensor.is_floating_point()) parts.push_back(tensor.detach().to(at::kDouble).flatten());
  }
  return at::cat(parts);
}

}  // namespace stoker::test
