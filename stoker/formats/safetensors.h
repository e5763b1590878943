#pragma once

#include "stoker/formats/tensor_reader.h"

namespace stoker {

/// Returns the header of a safetensors file. The tensors' bytes must follow it in the same order, with no gaps.
std::string safetensors_header(const std::vector<TensorEntry>& entries);

/// Reads a safetensors file. The constructor checks that every tensor in the header lies within the file.
class SafetensorsReader final : public TensorReader {
 public:
  explicit SafetensorsReader(const fs::path& path) : SafetensorsReader(std::make_shared<File>(File::open(path))) {}
  explicit SafetensorsReader(std::shared_ptr<const File> file);

 private:
  void read_at(size_t number, std::span<char> buffer) const override { file_->read(offsets_[number], buffer); }

  std::shared_ptr<const File> file_;
  std::vector<int64_t> offsets_;
};

}  // namespace stoker
