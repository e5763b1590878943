#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "stoker/base/files.h"

namespace stoker {

/// An incremental CRC-32C checksum. It is fast, and detects accidental damage but not tampering.
class Crc32c {
 public:
  Crc32c& add(std::string_view bytes);
  uint32_t value() const { return value_; }
  std::string hex() const;

 private:
  uint32_t value_ = 0;
};

Crc32c crc32c_of(const File& file);
inline Crc32c crc32c_of(const fs::path& path) { return crc32c_of(File::open(path)); }

/// Returns a file's SHA-256 in hexadecimal. Downloads use it, because they may have been tampered with.
std::string sha256_of(const std::filesystem::path& path);
std::string sha256_of_text(std::string_view bytes);

}  // namespace stoker
