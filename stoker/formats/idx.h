#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// An array of bytes in MNIST's IDX format. `data` is a view into the parsed bytes.
struct IdxArray {
  std::vector<int64_t> shape;
  std::string_view data;
};

/// Parses an IDX file that must have `rank` dimensions: 3 for images, 1 for labels. `name` identifies the file in error
/// messages.
IdxArray parse_idx(std::string_view bytes, int rank, const std::string& name);

}  // namespace stoker
