#pragma once

#include <cstdint>
#include <string>

#include "stoker/config/codec.h"

namespace stoker {

/// An amount of memory, written "25 MB", "512 KiB" or "2 GB".
struct ByteSize {
  int64_t bytes = 0;
};

template <>
struct Codec<ByteSize> {
  static std::string expected() { return "a size such as 25 MB"; }
  static void read(const Source& source, const Registry& registry, ByteSize& target);
  static Value write(const ByteSize& size, Selection selection);
};

}  // namespace stoker
