#include "stoker/formats/tensor_reader.h"

#include <algorithm>

#include "stoker/formats/safetensors.h"
#include "stoker/formats/shards.h"
#include "stoker/formats/state_dict.h"

namespace stoker {

int64_t TensorEntry::element_size() const {
  static const std::map<std::string, int64_t> kSizes{
      {"F64", 8},  {"I64", 8}, {"U64", 8},     {"F32", 4},     {"I32", 4},     {"U32", 4},
      {"F16", 2},  {"I16", 2}, {"BF16", 2},    {"U16", 2},     {"I8", 1},      {"U8", 1},
      {"BOOL", 1}, {"C64", 8}, {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1},
  };
  const auto size = kSizes.find(dtype);
  return size == kSizes.end() ? 0 : size->second;
}

bool TensorEntry::is_plausible() const {
  constexpr size_t kMostDimensions = 32;
  double elements = 1;
  for (const int64_t extent : shape) elements *= static_cast<double>(std::max<int64_t>(extent, 1));
  return element_size() > 0 && shape.size() <= kMostDimensions && elements < 1e15 &&
         std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; });
}

int64_t TensorEntry::byte_size() const {
  int64_t size = element_size();
  for (const int64_t extent : shape) size *= extent;
  return size;
}

std::unique_ptr<TensorReader> TensorReader::open(const fs::path& path) {
  if (is_shard_index(path)) return open_shards(path);
  const std::string start = File::open(path).read_up_to(0, 9);
  // A safetensors file starts with a length, which may be anything, and then a brace.
  const bool is_pytorchs = !start.ends_with('{') && (start.starts_with("PK\3\4") || start.starts_with('\x80'));
  return is_pytorchs ? open_state_dict(path) : std::make_unique<SafetensorsReader>(path);
}

const TensorEntry* TensorReader::find(const std::string& name) const {
  const auto number = numbers_.find(name);
  return number == numbers_.end() ? nullptr : &entries_[number->second];
}

void TensorReader::add(TensorEntry entry) {
  numbers_[entry.name] = entries_.size();
  entries_.push_back(std::move(entry));
}

}  // namespace stoker
