#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stoker {

/// A tensor of known shape that is read only when it is needed.
struct TensorSource {
  std::vector<int64_t> shape;
  std::function<at::Tensor()> load;
};

using TensorSources = std::map<std::string, TensorSource>;

}  // namespace stoker
