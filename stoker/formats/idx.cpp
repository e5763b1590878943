#include "stoker/formats/idx.h"

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

constexpr int64_t kUnsignedByteMagic = 0x0800;

int64_t big_endian_word(std::string_view bytes, size_t index) {
  int64_t word = 0;
  for (const char byte : bytes.substr(4 * index, 4)) word = word << 8 | static_cast<unsigned char>(byte);
  return word;
}

}  // namespace

IdxArray parse_idx(std::string_view bytes, int rank, const std::string& name) {
  const size_t header_size = 4 * (1 + static_cast<size_t>(rank));
  if (bytes.size() >= 4 && big_endian_word(bytes, 0) != kUnsignedByteMagic + rank) {
    throw InputError(
        "{} is not an IDX file of {}: it starts with {:08x}, not {:08x}; replace it with the "
        "published file of that name",
        name, rank == 1 ? "labels" : "images", big_endian_word(bytes, 0), kUnsignedByteMagic + rank);
  }
  if (bytes.size() < header_size) {
    throw InputError("{} is cut short: it has {} bytes, less than its header; get a whole copy", name, bytes.size());
  }

  IdxArray array{{}, bytes.substr(header_size)};
  double expected_bytes = 1;  // This is a double, because a damaged header could overflow any integer.
  for (size_t i = 1; 4 * i < header_size; ++i) {
    array.shape.push_back(big_endian_word(bytes, i));
    expected_bytes *= static_cast<double>(array.shape.back());
  }
  const auto found = static_cast<double>(array.data.size());
  if (expected_bytes == 0) throw InputError("{} is empty: its shape is {}", name, fmt::join(array.shape, " × "));
  if (expected_bytes != found) {
    throw InputError("{} is {}: its header promises {} bytes of data, and {} follow; get a whole copy", name,
                     found < expected_bytes ? "cut short" : "too long", fmt::join(array.shape, " × "),
                     format_count(std::ssize(array.data)));
  }
  return array;
}

}  // namespace stoker
