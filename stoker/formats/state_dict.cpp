#include "stoker/formats/state_dict.h"

#include <algorithm>
#include <cstring>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/pickle.h"

namespace stoker {
namespace {

using PickleObject = Pickle::Object;
using PickleKind = PickleObject::Kind;
using Storages = std::map<std::string, std::string>;

[[noreturn]] void fail_damaged() { throw InputError("a tensor in it is damaged, or of an unusual kind"); }

const PickleObject& call_argument(const PickleObject& object, size_t index) {
  if (object.arguments == nullptr || index >= object.arguments->items.size()) fail_damaged();
  return *object.arguments->items[index];
}

int64_t count_in(const PickleObject& object) {
  if (object.kind != PickleKind::kInteger || object.number < 0) fail_damaged();
  return object.number;
}

std::vector<int64_t> counts_in(const PickleObject& tuple) {
  std::vector<int64_t> counts;
  counts.reserve(tuple.items.size());
  for (const PickleObject* item : tuple.items) counts.push_back(count_in(*item));
  return counts;
}

/// A storage is identified by ("storage", its class, its key, its device, its length).
std::string key_of(const PickleObject& storage) { return std::string(call_argument(storage, 2).text.substr(0, 100)); }

/// Returns the safetensors name of a storage's type, or "" if the type is unknown.
std::string dtype_of(const PickleObject& storage) {
  static const std::map<std::string_view, std::string> kTypes{
      {"FloatStorage", "F32"}, {"DoubleStorage", "F64"}, {"HalfStorage", "F16"},  {"BFloat16Storage", "BF16"},
      {"LongStorage", "I64"},  {"IntStorage", "I32"},    {"ShortStorage", "I16"}, {"CharStorage", "I8"},
      {"ByteStorage", "U8"},   {"BoolStorage", "BOOL"}};
  const auto type = kTypes.find(call_argument(storage, 1).text);
  return type == kTypes.end() ? "" : type->second;
}

/// Returns the call that would build the tensor from (storage, offset, shape, strides, ...), or null for a non-tensor.
const PickleObject* as_tensor(const PickleObject& value) {
  const PickleObject& data =
      value.kind == PickleKind::kCall && value.text == "_rebuild_parameter" ? call_argument(value, 0) : value;
  return data.kind == PickleKind::kCall && data.text == "_rebuild_tensor_v2" ? &data : nullptr;
}

const PickleObject& find_weights(const PickleObject& saved) {
  const PickleObject& root = saved.kind == PickleKind::kCall && saved.text == "restore_type_tag"
                                 ? call_argument(saved, 0)
                                 : saved;  // From LibTorch.
  for (const std::string_view key : {"state_dict", "model_state_dict", "model"}) {
    for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
      if (root.items[i]->text == key && !root.items[i + 1]->items.empty()) return *root.items[i + 1];
    }
  }
  return root;
}

/// In the legacy format, the main pickle is followed by a pickle of the storages' keys, and then by each storage's
/// length and elements.
Storages read_trailing_storages(const Pickle& main, std::string_view rest) {
  std::map<std::string, int64_t> element_sizes;
  for (const PickleObject& object : main.objects()) {
    if (object.kind == PickleKind::kPersistent && call_argument(object, 0).text == "storage")
      element_sizes[key_of(object)] = TensorEntry{.dtype = dtype_of(object)}.element_size();
  }
  Storages storages;
  const Pickle keys(rest);
  for (const PickleObject* item : keys.root().items) {
    const std::string key(item->text.substr(0, 100));
    const auto element_size = static_cast<size_t>(element_sizes[key]);
    if (element_size == 0) fail_damaged();
    uint64_t length = 0;
    if (rest.size() >= sizeof length) std::memcpy(&length, rest.data(), sizeof length);
    if (rest.size() < sizeof length || length > (rest.size() - sizeof length) / element_size)
      throw InputError("it is cut short");
    storages[key] = rest.substr(sizeof length, length * element_size);
    rest.remove_prefix(sizeof length + length * element_size);
  }
  return storages;
}

class StateDictReader final : public TensorReader {
 public:
  explicit StateDictReader(const fs::path& file) : TensorReader(file) {
    const std::string bytes = read_file(file, kMaxDataFileBytes);
    const bool is_zip = bytes.starts_with("PK");
    if (is_zip) storages_ = read_archive(bytes, file, [](const std::string& /*name*/) { return true; });
    try {
      is_zip ? read_zip_format() : read_legacy_format(bytes);
    } catch (const InputError& error) {
      throw InputError(
          "{} cannot be read as a PyTorch state dict: {}; write it with torch.save(model.state_dict(), FILE)",
          file.string(), error.what());
    }
  }

 private:
  struct Layout {
    const char* first;
    std::vector<int64_t> strides;
  };

  void read_zip_format() {
    if (!storages_.contains("data.pkl")) throw InputError("it is a zip file without a data.pkl");
    if (storages_["byteorder"] == "big") throw InputError("it comes from a big-endian machine");
    std::string_view main = storages_["data.pkl"];
    add_all(Pickle(main));
  }

  void read_legacy_format(std::string_view rest) {
    for (int i = 0; i < 3; ++i) const Pickle skipped(rest);  // A magic number, a version, and the sizes of C's types.
    const Pickle main(rest);
    storages_ = read_trailing_storages(main, rest);
    add_all(main);
  }

  void add_all(const Pickle& pickle) {
    constexpr size_t kLongestName = 1000;
    const std::vector<const PickleObject*>& items = find_weights(pickle.root()).items;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const std::string_view name = items[i]->text;
      if (name.size() > kLongestName || !is_utf8(name)) fail_damaged();
      const PickleObject* tensor = as_tensor(*items[i + 1]);
      if (tensor == nullptr) throw InputError("its entry {:?} is no plain tensor", name);
      if (find(std::string(name)) != nullptr) throw InputError("it has {:?} twice", name);
      add_tensor(std::string(name), *tensor);
    }
    if (entries().empty()) throw InputError("it holds no dict of tensors, but perhaps a whole model");
  }

  void add_tensor(std::string name, const PickleObject& tensor) {
    const PickleObject& storage = call_argument(tensor, 0);
    TensorEntry entry{std::move(name), dtype_of(storage), counts_in(call_argument(tensor, 2))};
    const int64_t offset = count_in(call_argument(tensor, 1));
    std::vector<int64_t> strides = counts_in(call_argument(tensor, 3));
    const auto bytes = storages_.find(key_of(storage));
    if (!entry.is_plausible() || entry.byte_size() > kMaxDataFileBytes || strides.size() != entry.shape.size() ||
        bytes == storages_.end())
      fail_damaged();

    auto last = static_cast<double>(offset);  // This is a double, so that crafted strides cannot overflow it.
    for (size_t i = 0; i < strides.size(); ++i)
      last += static_cast<double>(strides[i]) * static_cast<double>(entry.shape[i] - 1);
    const int64_t length = std::ssize(bytes->second) / entry.element_size();
    const bool is_empty = entry.byte_size() == 0;
    if (!is_empty && last >= static_cast<double>(length))
      throw InputError("{:?} reaches outside its storage", entry.name);
    layouts_.push_back({bytes->second.data() + (is_empty ? 0 : offset * entry.element_size()), std::move(strides)});
    add(std::move(entry));
  }

  void read_at(size_t number, std::span<char> buffer) const override {
    const TensorEntry& entry = entries()[number];
    const auto& [first, strides] = layouts_[number];
    const int64_t size = entry.element_size();
    // The trailing dimensions that are contiguous are copied as one block.
    int64_t run = 1;
    size_t outer = strides.size();
    for (; outer > 0 && (strides[outer - 1] == run || entry.shape[outer - 1] == 1); --outer)
      run *= entry.shape[outer - 1];
    for (int64_t i = 0; i * run * size < std::ssize(buffer); ++i) {
      int64_t place = 0;
      int64_t rest = i;
      for (size_t d = outer; d > 0; --d) {
        place += rest % entry.shape[d - 1] * strides[d - 1];
        rest /= entry.shape[d - 1];
      }
      std::copy_n(first + place * size, run * size, buffer.data() + i * run * size);
    }
  }

  Storages storages_;
  std::vector<Layout> layouts_;
};

}  // namespace

std::unique_ptr<TensorReader> open_state_dict(const fs::path& path) { return std::make_unique<StateDictReader>(path); }

}  // namespace stoker
