#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// The metadata of one tensor in a file.
struct TensorEntry {
  std::string name;
  std::string dtype;  ///< The type as safetensors names it, such as "F32", "I64" or "BF16".
  std::vector<int64_t> shape;

  /// Returns the bytes per element, or 0 for a type that safetensors does not have.
  int64_t element_size() const;
  /// Whether the type is known, and no extent is negative or so large that a product of them could overflow.
  bool is_plausible() const;
  /// Returns the size of the tensor's data. It requires `is_plausible()`.
  int64_t byte_size() const;
};

/// Reads a file of named tensors. The file is validated when it is opened, and tensors are then read one at a time.
class TensorReader {
 public:
  virtual ~TensorReader() = default;

  /// Opens a safetensors file or a PyTorch state dict, detected from the content, or the index of a sharded model.
  static std::unique_ptr<TensorReader> open(const fs::path& path);

  const fs::path& path() const { return path_; }
  const std::vector<TensorEntry>& entries() const { return entries_; }
  /// Returns the entry of the tensor `name`, or null if the file has none.
  const TensorEntry* find(const std::string& name) const;
  /// Reads a tensor's data, little-endian and row-major, into `buffer`, which must have `entry.byte_size()` bytes.
  void read(const TensorEntry& entry, std::span<char> buffer) const { read_at(numbers_.at(entry.name), buffer); }

 protected:
  explicit TensorReader(fs::path path) : path_(std::move(path)) {}

  void add(TensorEntry entry);

 private:
  /// Reads the data of `entries()[number]`. Entries are in the order of the calls to `add`.
  virtual void read_at(size_t number, std::span<char> buffer) const = 0;

  fs::path path_;
  std::vector<TensorEntry> entries_;
  std::map<std::string, size_t> numbers_;
};

}  // namespace stoker
