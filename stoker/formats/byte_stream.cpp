#include "stoker/formats/byte_stream.h"

#include <zlib.h>

#include "stoker/base/error.h"

namespace stoker {

ByteStream::ByteStream(fs::path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) throw InputError("cannot read {}: {}", path_.string(), std::generic_category().message(errno));
  gzbuffer(file_.get(), 1 << 18);
}

std::string ByteStream::read(size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(gzfread(bytes.data(), 1, count, file_.get()));
  offset_ += std::ssize(bytes);
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw InputError("cannot read {}: {}", path_.string(), std::generic_category().message(errno));
  if (status != Z_OK) {
    throw InputError("{} is {} near unpacked offset {}; fetch or pack it again", path_.string(),
                     status == Z_BUF_ERROR ? "cut short" : "damaged", offset_);
  }
  return bytes;
}

}  // namespace stoker
