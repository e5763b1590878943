#include "stoker/runtime/tensor_file.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

struct Dtype {
  std::string_view name;
  at::ScalarType type;
};

constexpr std::array<Dtype, 12> kDtypes{{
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
    {"F8_E4M3", at::kFloat8_e4m3fn},
    {"F8_E5M2", at::kFloat8_e5m2},
}};

void list_names(std::vector<std::string>& problems, std::string_view what, const std::vector<std::string>& names) {
  if (!names.empty()) problems.push_back(fmt::format("{}: {}", what, list_some(names)));
}

void check_fit(const TensorReader& file, const TensorSources& sources, const NamedTensors& targets,
               std::string_view remedy) {
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::set<std::string> unused;
  for (const auto& [name, entry] : sources) unused.insert(name);
  for (const auto& [name, target] : targets) {
    unused.erase(name);
    const TensorSource* entry = sources.contains(name) ? &sources.at(name) : nullptr;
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
    throw InputError("{} does not fit the model; {}\n  {}", file.path().string(), remedy, fmt::join(problems, "\n  "));
  }
}

}  // namespace

TensorStream TensorStream::of(NamedTensors tensors) {
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& named) { return named.second.element_size(); });
  return {tensors, [tensors](const Sink& sink) {
            for (const auto& [name, tensor] : tensors) sink(tensor);
          }};
}

TensorStream TensorStream::buffered() const {
  NamedTensors kept;
  for_each([&](const at::Tensor& tensor) { kept.emplace_back(metadata.at(kept.size()).first, tensor); });
  return of(kept);
}

Crc32c write_tensors(const fs::path& path, const TensorStream& tensors) {
  std::vector<TensorEntry> entries;
  for (const auto& [name, tensor] : tensors.metadata) {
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
  tensors.for_each([&](const at::Tensor& tensor) {
    const at::Tensor plain = tensor.detach().cpu().contiguous();
    write({static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()});
  });
  file.sync();
  return checksum;
}

at::Tensor load_tensor(const TensorReader& file, const TensorEntry& entry) {
  const auto* dtype = std::ranges::find(kDtypes, entry.dtype, &Dtype::name);
  if (dtype == kDtypes.end()) {
    throw InputError("{}: {} has the type {}, which Stoker does not read", file.path().string(), entry.name,
                     entry.dtype);
  }
  at::Tensor tensor = at::empty(entry.shape, dtype->type);
  file.read(entry, {static_cast<char*>(tensor.mutable_data_ptr()), tensor.nbytes()});
  return tensor;
}

TensorSources sources_in(const TensorReader& file) {
  TensorSources sources;
  for (const TensorEntry& entry : file.entries())
    sources[entry.name] = {entry.shape, [&file, &entry] { return load_tensor(file, entry); }};
  return sources;
}

LazyStateDict state_dict_for(const NamedTensors& targets, const TensorReader& file) {
  return state_dict_for(targets, file, sources_in(file), "use the model that wrote it");
}

LazyStateDict state_dict_for(const NamedTensors& targets, const TensorReader& file, const TensorSources& sources,
                             std::string_view remedy) {
  check_fit(file, sources, targets, remedy);
  LazyStateDict state;
  for (const auto& [name, source] : sources) state[name] = source.load;
  return state;
}

}  // namespace stoker
