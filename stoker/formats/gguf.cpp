#include "stoker/formats/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "stoker/base/error.h"
#include "stoker/formats/half.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are written as they lie in memory");

constexpr uint32_t kGgufVersion = 3;
constexpr int64_t kGgufAlignment = 32;
/// The number of values that are converted and written at once.
constexpr size_t kGgufChunkSize = kGgufBlockSize << 13;

/// The number by which the file names the type of a metadata value.
template <class T>
constexpr uint32_t kGgufTag = 9;  // Any other type is an array.
template <>
constexpr uint32_t kGgufTag<uint32_t> = 4;
template <>
constexpr uint32_t kGgufTag<int32_t> = 5;
template <>
constexpr uint32_t kGgufTag<float> = 6;
template <>
constexpr uint32_t kGgufTag<bool> = 7;
template <>
constexpr uint32_t kGgufTag<std::string> = 8;

/// Collects the bytes of a part of the file.
struct GgufBytes {
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void put(Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void put(const std::string& text) {
    put(uint64_t{text.size()});
    bytes += text;
  }

  template <class T>
  void put(const std::vector<T>& items) {
    put(kGgufTag<T>);
    put(uint64_t{items.size()});
    for (const T& item : items) put(item);
  }

  std::string bytes;
};

int64_t gguf_padding(int64_t size) { return (kGgufAlignment - size % kGgufAlignment) % kGgufAlignment; }

int64_t gguf_value_count(const GgufTensor& tensor) {
  return std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies<>());
}

int64_t gguf_byte_size(const GgufTensor& tensor) {
  const int64_t count = gguf_value_count(tensor);
  if (tensor.type != GgufType::kQ8_0) return count * (tensor.type == GgufType::kF32 ? 4 : 2);
  if (tensor.shape.empty() || tensor.shape.back() % kGgufBlockSize != 0)
    throw Error("q8_0 needs rows of a multiple of {} values; {} has the shape {}", kGgufBlockSize, tensor.name,
                tensor.shape);
  return count / kGgufBlockSize * (2 + kGgufBlockSize);
}

std::string gguf_header(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors) {
  GgufBytes header{"GGUF"};
  header.put(kGgufVersion);
  header.put(uint64_t{tensors.size()});
  header.put(uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata) {
    header.put(key);
    std::visit(
        [&]<class T>(const T& held) {
          header.put(kGgufTag<T>);
          header.put(held);
        },
        value);
  }
  int64_t offset = 0;
  for (const GgufTensor& tensor : tensors) {
    header.put(tensor.name);
    header.put(static_cast<uint32_t>(tensor.shape.size()));
    for (size_t axis = tensor.shape.size(); axis-- > 0;) header.put(tensor.shape[axis]);
    header.put(static_cast<uint32_t>(tensor.type));
    header.put(offset);
    offset += gguf_byte_size(tensor);
    offset += gguf_padding(offset);
  }
  return header.bytes.append(gguf_padding(std::ssize(header.bytes)), '\0');
}

/// Appends a block as ggml's reference quantiser does: a float16 scale that maps the largest magnitude to 127, and each
/// value divided by that scale, with halves rounded away from zero.
void put_q8_0_block(std::span<const float> block, GgufBytes& out) {
  float largest = 0;
  for (const float value : block) largest = std::max(largest, std::abs(value));
  const float scale = largest / 127;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  std::array<char, kGgufBlockSize> levels{};
  std::ranges::transform(block, levels.begin(),
                         [&](float value) { return static_cast<int8_t>(std::round(value * inverse)); });
  out.put(to_float16_bits(scale));
  out.bytes.append(levels.data(), levels.size());
}

/// Throws if a value would not be finite in the tensor's type, or in its scale.
void check_gguf_range(const GgufTensor& tensor, std::span<const float> values) {
  if (tensor.type != GgufType::kF16 && tensor.type != GgufType::kQ8_0) return;
  const float limit = tensor.type == GgufType::kF16 ? 65520 : 65504 * 127;
  const auto wrong = std::ranges::find_if_not(values, [&](float value) { return std::abs(value) < limit; });
  if (wrong == values.end()) return;
  throw InputError("{} has the value {}, which {} cannot represent; export as bf16 or f32 instead", tensor.name, *wrong,
                   tensor.type == GgufType::kF16 ? "f16" : "q8_0");
}

std::string gguf_encoded(std::span<const float> values, GgufType type) {
  if (type == GgufType::kF32) return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
  if (type == GgufType::kQ8_0) {
    GgufBytes out;
    for (size_t at = 0; at < values.size(); at += kGgufBlockSize)
      put_q8_0_block(values.subspan(at, kGgufBlockSize), out);
    return std::move(out.bytes);
  }
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), type == GgufType::kF16 ? to_float16_bits : to_bfloat16_bits);
  return {reinterpret_cast<const char*>(halves.data()), std::span(halves).size_bytes()};
}

}  // namespace

void write_gguf_file(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors, const fs::path& path) {
  const std::string header = gguf_header(metadata, tensors);
  File file = File::create(path);
  file.write(header);
  for (const GgufTensor& tensor : tensors) {
    const std::vector<float> values = tensor.values();
    if (std::ssize(values) != gguf_value_count(tensor))
      throw Error("{} has {} values, but the shape {}", tensor.name, values.size(), tensor.shape);
    check_gguf_range(tensor, values);
    for (size_t at = 0; at < values.size(); at += kGgufChunkSize)
      file.write(
          gguf_encoded(std::span(values).subspan(at, std::min(kGgufChunkSize, values.size() - at)), tensor.type));
    file.write(std::string(gguf_padding(gguf_byte_size(tensor)), '\0'));
  }
  file.sync();
}

}  // namespace stoker
