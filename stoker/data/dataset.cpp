#include "stoker/data/dataset.h"

#include "stoker/base/error.h"

namespace stoker {

const at::Tensor& Batch::operator[](std::string_view name) const {
  for (const auto& [key, tensor] : tensors) {
    if (key == name) return tensor;
  }
  throw InputError("the task needs {}, which the data does not have; choose a data type made for the task", name);
}

Batch Batch::slice(int64_t begin, int64_t end) const {
  if (begin == 0 && end == size()) return *this;
  Batch part{tensors};
  for (auto& [name, tensor] : part.tensors) tensor = tensor.narrow(0, begin, end - begin);
  return part;
}

Batch Batch::to(const at::TensorOptions& options) const {
  Batch moved{upload ? upload->take() : tensors};
  for (auto& [name, tensor] : moved.tensors) tensor = move_to(tensor, options);
  return moved;
}

}  // namespace stoker
