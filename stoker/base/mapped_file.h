#pragma once

#include <span>

#include "stoker/base/files.h"

namespace stoker {

/// A read-only memory-mapped file, which the system pages in and out on demand.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  template <class T>
  std::span<const T> as() const {
    return {static_cast<const T*>(data_), size_ / sizeof(T)};
  }

 private:
  void* data_ = nullptr;
  size_t size_;
};

}  // namespace stoker
