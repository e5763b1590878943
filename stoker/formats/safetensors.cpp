#include "stoker/formats/safetensors.h"

#include <bit>

#include "stoker/base/error.h"
#include "stoker/base/json.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie in memory");

constexpr int64_t kLengthSize = sizeof(int64_t);
constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

}  // namespace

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

SafetensorsReader::SafetensorsReader(std::shared_ptr<const File> file)
    : TensorReader(file->path()), file_(std::move(file)) {
  const auto fail = [&](const std::string& reason) {
    throw InputError("{} is not a whole safetensors file: {}; get a new copy", path().string(), reason);
  };
  const int64_t size = file_->size();
  int64_t length = 0;
  if (size >= kLengthSize) file_->read(0, {reinterpret_cast<char*>(&length), kLengthSize});
  if (length <= 0 || length > kMaxHeaderBytes || length > size - kLengthSize) fail("it has no valid header");
  std::string text(static_cast<size_t>(length), '\0');
  file_->read(kLengthSize, text);
  if (is_nested_too_deeply(text)) fail("its header is malformed");

  const int64_t data_start = kLengthSize + length;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const TensorEntry entry{name, fields.at("dtype"), whole_numbers(fields.at("shape"))};
      const int64_t begin = whole_number(fields.at("data_offsets").at(0));
      const int64_t end = whole_number(fields.at("data_offsets").at(1));
      if (entry.element_size() == 0) {
        throw InputError("{}: {} has the type {:.20}, which Stoker does not read; convert the weights to BF16 or F32",
                         path().string(), name, entry.dtype);
      }
      if (end > size - data_start) fail(fmt::format("it is cut short inside {}", name));
      if (begin < 0 || end < begin || !entry.is_plausible() || entry.byte_size() != end - begin) {
        fail(fmt::format("the type, shape and offsets of {} disagree", name));
      }
      offsets_.push_back(data_start + begin);
      add(entry);
    }
  } catch (const nlohmann::json::exception& error) {
    fail(fmt::format("its header is malformed ({})", error.what()));
  }
}

}  // namespace stoker
