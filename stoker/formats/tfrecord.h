#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/formats/byte_stream.h"

/// This namespace reads and writes TFRecord, TensorFlow's container format, and reads the examples in it.
namespace stoker::tfrecord {

inline constexpr uint64_t kMaxRecordBytes = 256'000'000;

/// Returns the payload framed with its length and checksums, ready to append to a file.
std::string frame(const std::string& payload);

/// One feature of a `tf.train.Example`. For a bytes feature, only the number of values is kept, in `size`.
struct Feature {
  enum class Type : uint8_t { kBytes, kFloat, kInteger };

  Type type = Type::kBytes;
  int64_t size = 0;
  std::vector<float> floats;
  std::vector<int64_t> integers;

  std::string_view type_name() const;
};

using Example = std::map<std::string, Feature>;

/// Reads a file of examples, plain or gzip, and verifies both checksums of each.
class Reader {
 public:
  explicit Reader(const fs::path& path) : stream_(path) {}

  std::optional<Example> next();
  /// Returns the position of the record that was read last, such as "FILE: record 3 at offset 2210".
  std::string place() const;

 private:
  ByteStream stream_;
  int64_t number_ = 0;
  int64_t offset_ = 0;
};

}  // namespace stoker::tfrecord
