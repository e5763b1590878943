#pragma once

#include "stoker/runtime/tensor_file.h"

namespace stoker::test {

inline Crc32c save_tensors(const fs::path& path, const NamedTensors& tensors) {
  return write_tensors(path, TensorStream::of(tensors));
}

}  // namespace stoker::test
