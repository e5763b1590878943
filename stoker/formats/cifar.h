#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

inline constexpr int64_t kCifarSide = 32;
inline constexpr int64_t kCifarChannels = 3;

struct CifarRecord {
  int64_t label = 0;
  std::string_view planes;  ///< Red, green and blue, each row by row. Views the file's contents.
};

/// Parses a file of the binary version of CIFAR-10 or, giving its fine labels, CIFAR-100.
std::vector<CifarRecord> parse_cifar(std::string_view bytes, int64_t classes, const std::string& name);

}  // namespace stoker
