#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "stoker/base/files.h"

/// A writer of GGUF, the file format of llama.cpp.
namespace stoker {

/// The types in which a tensor can be stored, with their numbers in the file.
enum class GgufType : uint8_t { kF32 = 0, kF16 = 1, kBf16 = 30, kQ8_0 = 8 };

/// The number of consecutive values that share a scale in `kQ8_0`. A row's length must be a multiple of it.
inline constexpr int64_t kGgufBlockSize = 32;

using GgufValue = std::variant<uint32_t, float, bool, std::string, std::vector<int32_t>, std::vector<float>,
                               std::vector<std::string>>;
using GgufMetadata = std::map<std::string, GgufValue>;

/// A tensor whose values are produced only when they are written.
struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  ///< The shape in PyTorch's order, in which the row's length is last.
  GgufType type = GgufType::kF32;
  std::function<std::vector<float>()> values;  ///< A function that returns the values in row-major order.
};

/// Writes and syncs a file of version 3, holding one tensor in memory at a time. A value that `kF16` or `kQ8_0` cannot
/// represent causes an `InputError`, and leaves the file incomplete.
void write_gguf_file(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors, const fs::path& path);

}  // namespace stoker
