#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "stoker/base/files.h"

namespace stoker {

/// A running CRC-32C: fast, and good against accidents.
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

/// In hexadecimal. For downloads, where the bytes may not be an accident.
std::string sha256_of(const std::filesystem::path& path);
std::string sha256_of_text(std::string_view bytes);

}  // namespace stoker
