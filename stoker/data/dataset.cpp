#include "stoker/data/dataset.h"

#include "stoker/base/error.h"

namespace stoker {
namespace {

const at::Tensor& find_tensor(const NamedTensors& tensors, std::string_view name) {
  for (const auto& [key, tensor] : tensors) {
    if (key == name) return tensor;
  }
  throw InputError("the task needs {}, which the data does not have; choose a data type made for the task", name);
}

}  // namespace

int64_t Batch::bytes() const {
  int64_t total = 0;
  for (const auto& [name, tensor] : tensors) total += static_cast<int64_t>(tensor.nbytes());
  return total;
}

bool Batch::has(std::string_view name) const {
  return std::ranges::count(tensors, name, &NamedTensors::value_type::first) > 0;
}

const at::Tensor& Batch::operator[](std::string_view name) const { return find_tensor(tensors, name); }

const at::Tensor& Batch::on_host(std::string_view name) const {
  return find_tensor(originals.empty() ? tensors : originals, name);
}

Batch Batch::slice(int64_t begin, int64_t end) const {
  if (begin == 0 && end == size()) return *this;
  Batch part{.tensors = tensors, .originals = originals, .is_for_gpu = is_for_gpu};
  for (NamedTensors* list : {&part.tensors, &part.originals}) {
    for (auto& [name, tensor] : *list) tensor = tensor.narrow(0, begin, end - begin);
  }
  return part;
}

Batch Batch::to(const at::TensorOptions& options) const {
  Batch moved{.tensors = upload ? upload->take() : tensors,
              .originals = originals.empty() ? tensors : originals,
              .is_for_gpu = !options.device().is_cpu() && !options.device().is_meta()};
  for (auto& [name, tensor] : moved.tensors) tensor = move_to(tensor, options);
  return moved;
}

}  // namespace stoker
