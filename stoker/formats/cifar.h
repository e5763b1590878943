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
  std::string_view planes;  ///< The red, green and blue planes as [3, 32, 32]. This is a view into the parsed bytes.
};

/// Parses a file of the binary version of CIFAR-10 or CIFAR-100. For CIFAR-100 it returns the fine labels. `name`
/// identifies the file in error messages.
std::vector<CifarRecord> parse_cifar(std::string_view bytes, int64_t classes, const std::string& name);

}  // namespace stoker
