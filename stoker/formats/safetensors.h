#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// What a safetensors header says of one tensor. The bytes are little-endian and row-major.
struct TensorEntry {
  std::string name;
  std::string dtype;  ///< "F32", "I64", "BF16", ...
  std::vector<int64_t> shape;

  int64_t byte_size() const;
};

/// The start of a safetensors file. The tensors' bytes must follow it in the same order, with no gaps.
std::string safetensors_header(const std::vector<TensorEntry>& entries);

/// Checks the header against the file's size on opening, and reads tensors one at a time.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const fs::path& path);

  const fs::path& path() const { return file_.path(); }
  const std::vector<TensorEntry>& entries() const { return entries_; }
  const TensorEntry* find(const std::string& name) const;
  /// Fills `buffer`, which has `entry.byte_size()` bytes.
  void read(const TensorEntry& entry, std::span<char> buffer) const;

 private:
  struct Location {
    size_t entry;
    int64_t offset;
  };

  File file_;
  std::vector<TensorEntry> entries_;
  std::map<std::string, Location> locations_;
};

}  // namespace stoker
