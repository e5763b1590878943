#include "stoker/formats/tfrecord.h"

#include <array>
#include <bit>
#include <cstring>

#include "example.pb.h"
#include "stoker/base/error.h"
#include "stoker/formats/checksum.h"

namespace stoker::tfrecord {
namespace {

template <class T>
std::string little_endian(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string checksum(std::string_view bytes) {
  constexpr uint32_t kMaskDelta = 0xa282ead8;
  return little_endian(std::rotr(Crc32c().add(bytes).value(), 15) + kMaskDelta);
}

Feature convert(const wire::Feature& feature) {
  if (const auto& values = feature.floats().value(); feature.has_floats())
    return {.type = Feature::Type::kFloat, .size = values.size(), .floats = {values.begin(), values.end()}};
  if (const auto& values = feature.integers().value(); feature.has_integers())
    return {.type = Feature::Type::kInteger, .size = values.size(), .integers = {values.begin(), values.end()}};
  return {.size = feature.texts().value_size()};
}

}  // namespace

std::string frame(const std::string& payload) {
  const std::string length = little_endian(uint64_t{payload.size()});
  return length + checksum(length) + payload + checksum(payload);
}

std::string_view Feature::type_name() const {
  return std::array{"bytes", "float", "int64"}.at(static_cast<size_t>(type));
}

std::optional<Example> Reader::next() {
  offset_ = stream_.offset();
  ++number_;
  const auto refuse = [&](std::string_view problem) {
    return InputError("{} {}; fetch or write the file again", place(), problem);
  };
  const std::string header = stream_.read(12);
  if (header.empty()) return std::nullopt;
  if (header.size() < 12) throw refuse("is cut short");
  if (header.substr(8) != checksum(header.substr(0, 8)))
    throw refuse(offset_ == 0 ? "fails its checksum, so this may not be a TFRecord file"
                              : "fails its length's checksum");
  uint64_t length = 0;
  std::memcpy(&length, header.data(), sizeof length);
  if (length > kMaxRecordBytes)
    throw refuse(fmt::format("has {} bytes, past the limit of {}", length, kMaxRecordBytes));

  const std::string payload = stream_.read(length);
  const std::string stated = stream_.read(4);
  if (stated.size() < 4) throw refuse("is cut short");
  if (stated != checksum(payload)) throw refuse("fails its checksum");
  wire::Example parsed;
  if (!parsed.ParseFromString(payload)) throw refuse("is not a tf.train.Example");
  Example example;
  for (const auto& [name, feature] : parsed.features().feature()) example[name] = convert(feature);
  return example;
}

std::string Reader::place() const {
  return fmt::format("{}: record {} at offset {}", stream_.path().string(), number_, offset_);
}

}  // namespace stoker::tfrecord
