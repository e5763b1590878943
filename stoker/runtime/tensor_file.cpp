#include "stoker/runtime/tensor_file.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "stoker/base/error.h"

namespace stoker {
namespace {

struct Dtype {
  std::string_view name;
  at::ScalarType type;
};

constexpr std::array<Dtype, 10> kDtypes{{
    {"F32", at::kFloat},
    {"F64", at::kDouble},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"I16", at::kShort},
    {"I8", at::kChar},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
}};

/// "missing: a, b, c and 7 more".
void list_names(std::vector<std::string>& problems, std::string_view what, std::span<const std::string> names) {
  constexpr size_t kShown = 8;
  if (names.empty()) return;
  const std::string rest = names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "";
  problems.push_back(fmt::format("{}: {}{}", what, fmt::join(names.first(std::min(kShown, names.size())), ", "), rest));
}

void check_fit(const SafetensorsReader& file, const TensorSources& sources, const NamedTensors& targets) {
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::set<std::string> unused;
  for (const auto& [name, entry] : sources) unused.insert(name);
  for (const auto& [name, target] : targets) {
    unused.erase(name);
    const TensorEntry* entry = sources.contains(name) ? sources.at(name) : nullptr;
    if (entry == nullptr) {
      missing.push_back(name);
    } else if (target.sizes() != entry->shape) {
      misshapen.push_back(fmt::format("{} ({} for {})", name, entry->shape, target.sizes().vec()));
    }
  }
  std::vector<std::string> problems;
  list_names(problems, "missing", missing);
  list_names(problems, "unexpected", std::vector(unused.begin(), unused.end()));
  list_names(problems, "of another shape", misshapen);
  if (!problems.empty()) {
    throw InputError("{} does not fit the model; use the model that wrote it\n  {}", file.path().string(),
                     fmt::join(problems, "\n  "));
  }
}

}  // namespace

Crc32c save_tensors(const fs::path& path, const NamedTensors& tensors) {
  // Wider elements first keeps every tensor aligned, for readers that map the file.
  NamedTensors ordered = tensors;
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& named) { return named.second.element_size(); });

  std::vector<TensorEntry> entries;
  for (const auto& [name, tensor] : ordered) {
    const auto* dtype = std::ranges::find(kDtypes, tensor.scalar_type(), &Dtype::type);
    if (dtype == kDtypes.end()) throw Error("cannot save {}, of type {}", name, c10::toString(tensor.scalar_type()));
    entries.push_back({name, std::string(dtype->name), tensor.sizes().vec()});
  }

  File file = File::create(path);
  Crc32c checksum;
  const auto write = [&](std::string_view bytes) {
    checksum.add(bytes);
    file.write(bytes);
  };
  write(safetensors_header(entries));
  for (const auto& [name, tensor] : ordered) {
    const at::Tensor plain = tensor.detach().cpu().contiguous();
    write({static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()});
  }
  file.sync();
  return checksum;
}

at::Tensor load_tensor(const SafetensorsReader& file, const TensorEntry& entry) {
  const auto* dtype = std::ranges::find(kDtypes, entry.dtype, &Dtype::name);
  if (dtype == kDtypes.end()) {
    throw InputError("{}: {} has the type {}, which Stoker does not read", file.path().string(), entry.name,
                     entry.dtype);
  }
  at::Tensor tensor = at::empty(entry.shape, dtype->type);
  file.read(entry, {static_cast<char*>(tensor.mutable_data_ptr()), tensor.nbytes()});
  return tensor;
}

void load_tensors(const SafetensorsReader& file, const NamedTensors& targets) {
  TensorSources sources;
  for (const TensorEntry& entry : file.entries()) sources[entry.name] = &entry;
  load_tensors(file, sources, targets);
}

void load_tensors(const SafetensorsReader& file, const TensorSources& sources, const NamedTensors& targets) {
  check_fit(file, sources, targets);
  for (const auto& [name, target] : targets) target.detach().copy_(load_tensor(file, *sources.at(name)));
}

}  // namespace stoker
