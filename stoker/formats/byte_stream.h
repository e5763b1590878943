#pragma once

#include <memory>
#include <string>

#include "stoker/base/files.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace stoker {

/// Reads a file of any size sequentially. A gzip file is decompressed and verified as it is read.
class ByteStream {
 public:
  explicit ByteStream(fs::path path);

  const fs::path& path() const { return path_; }
  /// Returns the number of bytes read so far, counted after decompression.
  int64_t offset() const { return offset_; }
  /// Returns the next `count` bytes, or fewer at the end of the file.
  std::string read(size_t count);

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  int64_t offset_ = 0;
};

}  // namespace stoker
