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
///
/// Only line feeds end lines, so that a carriage return or U+2028 inside a sentence does not split it. The exception
/// is a file with no line feed for 64 kB after its first carriage return.
class LineReader {
 public:
  explicit LineReader(const fs::path& path);

  std::optional<std::string> next();

 private:
  ByteStream stream_;
  std::string buffer_;
  size_t start_ = 0;
  char ending_ = '\n';
  int64_t number_ = 0;
};

}  // namespace stoker
