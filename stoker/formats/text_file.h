#pragma once

#include <optional>
#include <string>

#include "stoker/formats/byte_stream.h"

/// Text as editors and spreadsheets save it: gzipped or not, with any line ending, in UTF-8 or, with a byte-order
/// mark, UTF-16. It comes out as UTF-8 without the mark.
namespace stoker {

inline constexpr int64_t kMaxTextBytes = 1'000'000'000;

/// A whole file, with `\n` between lines. One that is not Unicode is read as Windows-1252, which Excel writes.
std::string read_text(const fs::path& path);

/// A file of any size, a line at a time. A line that is not Unicode is refused by number.
class LineReader {
 public:
  explicit LineReader(const fs::path& path);

  std::optional<std::string> next();

 private:
  ByteStream stream_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
};

}  // namespace stoker
