#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stoker/base/files.h"

namespace stoker {

/// What a file says of one tensor.
struct TensorEntry {
  std::string name;
  std::string dtype;  ///< As safetensors names it: "F32", "I64", "BF16", ...
  std::vector<int64_t> shape;

  /// 0 for a type that safetensors does not have.
  int64_t element_size() const;
  /// Whether the type is known, and no extent is negative or so large that a product of them could overflow.
  bool is_plausible() const;
  /// Of a plausible one.
  int64_t byte_size() const;
};

/// A file of named tensors. It is checked on opening, and they are then read one at a time.
class TensorReader {
 public:
  virtual ~TensorReader() = default;

  /// Opens a safetensors file or a PyTorch state dict, told apart by their content, or the index of a sharded model.
  static std::unique_ptr<TensorReader> open(const fs::path& path);

  const fs::path& path() const { return path_; }
  const std::vector<TensorEntry>& entries() const { return entries_; }
  const TensorEntry* find(const std::string& name) const;
  /// Fills `buffer`, which has `entry.byte_size()` bytes, little-endian and row-major.
  void read(const TensorEntry& entry, std::span<char> buffer) const { read_at(numbers_.at(entry.name), buffer); }

 protected:
  explicit TensorReader(fs::path path) : path_(std::move(path)) {}

  void add(TensorEntry entry);

 private:
  /// `number` counts the calls of `add`.
  virtual void read_at(size_t number, std::span<char> buffer) const = 0;

  fs::path path_;
  std::vector<TensorEntry> entries_;
  std::map<std::string, size_t> numbers_;
};

}  // namespace stoker
