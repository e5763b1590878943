#include "stoker/data/tensor_files.h"

#include "stoker/base/text.h"
#include "stoker/data/tensor_samples.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {
namespace {

const TensorEntry& entry_in(const TensorReader& file, const std::string& name) {
  const TensorEntry* entry = file.find(name);
  if (entry != nullptr && !entry->shape.empty()) return *entry;
  std::vector<std::string> names;
  std::ranges::transform(file.entries(), std::back_inserter(names), &TensorEntry::name);
  throw InputError(
      "{} has no tensor {:?} with a row for each sample; it has {}. Rename one, or set data.inputs and data.targets",
      file.path().string(), name, list_some(names));
}

TensorSchema find_columns(const TensorFileOptions& options, const fs::path& path) {
  const auto file = TensorReader::open(path);
  std::vector<std::string> names = options.inputs.value_or(std::vector<std::string>());
  for (const TensorEntry& entry : options.inputs ? std::vector<TensorEntry>() : file->entries()) {
    if (std::ranges::count(options.targets, entry.name) == 0) names.push_back(entry.name);
  }
  if (!options.inputs) std::ranges::sort(names);
  if (names.empty()) throw OptionError("inputs", "must name at least one tensor of {}", path.string());
  names.insert(names.end(), options.targets.begin(), options.targets.end());
  Batch first;
  for (const std::string& name : names)
    first.tensors.emplace_back(name, load_tensor(*file, entry_in(*file, name)).slice(0, 0, 0).clone());
  return TensorSchema::of(first, options.targets.size());
}

}  // namespace

NamedTensors read_columns(const fs::path& path, std::span<const TensorSchema::Column> columns) {
  const auto file = TensorReader::open(path);
  NamedTensors tensors;
  for (const TensorSchema::Column& column : columns) {
    const at::Tensor tensor = load_tensor(*file, entry_in(*file, column.name));
    const std::vector<int64_t> shape =
        column.shape_for(tensors.empty() ? tensor.size(0) : tensors.front().second.size(0));
    if (tensor.sizes() != shape || tensor.is_floating_point() != at::isFloatingType(column.dtype) ||
        tensor.is_complex()) {
      throw InputError("{}: {:?} must be {} {}, with a row for each sample and like the training data; got {} {}",
                       path.string(), column.name, c10::toString(column.dtype), shape,
                       c10::toString(tensor.scalar_type()), tensor.sizes().vec());
    }
    tensors.emplace_back(column.name, tensor);
  }
  return tensors;
}

void TensorFileOptions::describe(Fields& fields) {
  SplitFileOptions::describe(fields);
  fields.add("inputs", inputs, "The names of the tensors that the model gets. all takes every one that is not a target")
      .or_word("all");
  fields.add("targets", targets, "The names of the tensors that the loss gets, in order");
}

std::unique_ptr<DataSource> TensorFileOptions::build(const DataSource::Context& context) const {
  const TensorSchema tensors = TensorSchema::describes(context.saved) ? TensorSchema::from(context.saved)
                                                                      : find_columns(*this, first_file(context));
  const auto read = [&](const std::vector<fs::path>& files) {
    std::vector<Tensors> parts(tensors.columns.size());
    for (const fs::path& file : files) {
      for (size_t i = 0; const auto& [name, tensor] : read_columns(file, tensors.columns)) parts[i++].push_back(tensor);
    }
    NamedTensors joined;
    for (size_t i = 0; i < parts.size(); ++i)
      joined.emplace_back(tensors.columns[i].name, files.size() == 1 ? parts[i].front() : at::cat(parts[i]));
    return std::make_shared<TensorSamples>(std::move(joined));
  };
  Json schema = tensors.json();
  schema["kind"] = kName;
  return make_split_source(schema, read_parts(read, context), splits, context);
}

}  // namespace stoker
