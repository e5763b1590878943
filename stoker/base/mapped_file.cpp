#include "stoker/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stoker/base/error.h"

namespace stoker {

MappedFile::MappedFile(const fs::path& path) : size_(static_cast<size_t>(File::open(path).size())) {
  if (size_ == 0) return;
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  data_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
  const int reason = errno;
  ::close(descriptor);
  if (data_ == MAP_FAILED) throw Error("cannot map {}: {}", path.string(), std::generic_category().message(reason));
  ::madvise(data_, size_, MADV_RANDOM);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace stoker
