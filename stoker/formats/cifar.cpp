#include "stoker/formats/cifar.h"

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {

std::vector<CifarRecord> parse_cifar(std::string_view bytes, int64_t classes, const std::string& name) {
  constexpr size_t kImageSize = kCifarChannels * kCifarSide * kCifarSide;
  const size_t label_size = classes == 100 ? 2 : 1;  // CIFAR-100 has a coarse label first.
  const size_t record_size = label_size + kImageSize;
  if (bytes.empty() || bytes.size() % record_size != 0) {
    throw InputError(
        "{} is cut short or not CIFAR-{}: it has {} bytes, which is {} records of {} and {} bytes "
        "over; get a whole copy of the binary version",
        name, classes, format_count(std::ssize(bytes)), bytes.size() / record_size, record_size,
        bytes.size() % record_size);
  }

  std::vector<CifarRecord> records;
  records.reserve(bytes.size() / record_size);
  for (size_t offset = 0; offset < bytes.size(); offset += record_size) {
    const int64_t label = static_cast<unsigned char>(bytes[offset + label_size - 1]);
    if (label >= classes) {
      throw InputError(
          "{}: record {} (byte {}) has label {}, but CIFAR-{} has labels 0 to {}; the file is damaged "
          "or of another set, so get a new copy",
          name, records.size(), offset, label, classes, classes - 1);
    }
    records.push_back({label, bytes.substr(offset + label_size, kImageSize)});
  }
  return records;
}

}  // namespace stoker
