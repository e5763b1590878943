#include "stoker/data/tensor_samples.h"

#include "stoker/formats/checksum.h"

namespace stoker {

TensorSamples::TensorSamples(NamedTensors tensors) : tensors_(std::move(tensors)) {
  for (auto& [name, tensor] : tensors_) {
    if (tensor.dim() == 0 || tensor.size(0) != size()) {
      throw InputError("each tensor of samples must have a row for each sample; got {} and {}",
                       tensors_.front().second.sizes().vec(), tensor.sizes().vec());
    }
    tensor = tensor.detach().cpu().contiguous();
  }
}

Batch TensorSamples::load(std::span<const Slot> slots) const {
  const at::Tensor indices = at::empty({std::ssize(slots)}, at::kLong);
  std::ranges::transform(slots, indices.data_ptr<int64_t>(), &Slot::index);
  Batch batch;
  for (const auto& [name, tensor] : tensors_) batch.tensors.emplace_back(name, tensor.index_select(0, indices));
  return batch;
}

std::string TensorSamples::fingerprint() const {
  Crc32c checksum;
  for (const auto& [name, tensor] : tensors_)
    checksum.add({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()});
  return checksum.hex();
}

}  // namespace stoker
