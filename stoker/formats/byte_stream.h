#pragma once

#include <memory>
#include <string>

#include "stoker/base/files.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace stoker {

/// A file of any size from start to end, unpacked and verified on the way if it is gzip.
class ByteStream {
 public:
  explicit ByteStream(fs::path path);

  const fs::path& path() const { return path_; }
  /// In the unpacked bytes.
  int64_t offset() const { return offset_; }
  /// Fewer bytes only at the end.
  std::string read(size_t count);

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  int64_t offset_ = 0;
};

}  // namespace stoker
