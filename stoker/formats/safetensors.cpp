#include "stoker/formats/safetensors.h"

#include <bit>

#include "stoker/base/error.h"
#include "stoker/base/json.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie in memory");

constexpr int64_t kLengthSize = sizeof(int64_t);
constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

/// 0 for a type that the format does not have.
int64_t element_size(const std::string& dtype) {
  static const std::map<std::string, int64_t> kSizes{
      {"F64", 8}, {"I64", 8},  {"U64", 8}, {"F32", 4}, {"I32", 4}, {"U32", 4},  {"F16", 2},
      {"I16", 2}, {"BF16", 2}, {"U16", 2}, {"I8", 1},  {"U8", 1},  {"BOOL", 1},
  };
  const auto size = kSizes.find(dtype);
  return size == kSizes.end() ? 0 : size->second;
}

/// Whether the entry describes exactly `bytes` bytes. In floating point, which a forged shape cannot wrap.
bool has_size(const TensorEntry& entry, int64_t bytes) {
  auto size = static_cast<double>(element_size(entry.dtype));
  if (size == 0) return false;
  for (const int64_t extent : entry.shape) {
    if (extent < 0) return false;
    size *= static_cast<double>(extent);
  }
  return size == static_cast<double>(bytes);
}

}  // namespace

int64_t TensorEntry::byte_size() const {
  int64_t size = element_size(dtype);
  for (const int64_t extent : shape) size *= extent;
  return size;
}

std::string safetensors_header(const std::vector<TensorEntry>& entries) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t offset = 0;
  for (const TensorEntry& entry : entries) {
    const int64_t end = offset + entry.byte_size();
    header[entry.name] = {{"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const int64_t length = std::ssize(text);
  return std::string(reinterpret_cast<const char*>(&length), kLengthSize) + text;
}

SafetensorsReader::SafetensorsReader(const fs::path& path) : file_(File::open(path)) {
  const auto fail = [&](const std::string& reason) {
    throw InputError("{} is not a whole safetensors file: {}; get a new copy", path.string(), reason);
  };
  const int64_t size = file_.size();
  int64_t length = 0;
  if (size >= kLengthSize) file_.read(0, {reinterpret_cast<char*>(&length), kLengthSize});
  if (length <= 0 || length > kMaxHeaderBytes || length > size - kLengthSize) fail("it has no valid header");
  std::string text(static_cast<size_t>(length), '\0');
  file_.read(kLengthSize, text);

  const int64_t data_start = kLengthSize + length;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const TensorEntry entry{name, fields.at("dtype"), fields.at("shape")};
      const auto [begin, end] = fields.at("data_offsets").get<std::pair<int64_t, int64_t>>();
      if (end > size - data_start) fail(fmt::format("it is cut short inside {}", name));
      if (begin < 0 || end < begin || !has_size(entry, end - begin)) {
        fail(fmt::format("the type, shape and offsets of {} disagree", name));
      }
      locations_[name] = {entries_.size(), data_start + begin};
      entries_.push_back(entry);
    }
  } catch (const nlohmann::json::exception& error) {
    fail(fmt::format("its header is malformed ({})", error.what()));
  }
}

const TensorEntry* SafetensorsReader::find(const std::string& name) const {
  const auto location = locations_.find(name);
  return location == locations_.end() ? nullptr : &entries_[location->second.entry];
}

void SafetensorsReader::read(const TensorEntry& entry, std::span<char> buffer) const {
  file_.read(locations_.at(entry.name).offset, buffer);
}

}  // namespace stoker
