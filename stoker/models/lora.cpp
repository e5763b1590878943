#include "stoker/models/lora.h"

#include <regex>

#include "stoker/nn/linear.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {
namespace {

constexpr std::string_view kMatrixA = ".lora_A.weight";
constexpr std::string_view kMatrixB = ".lora_B.weight";

/// Returns the linear layers by name, except those of the head. A model of one block has its head named.
std::map<std::string, nn::Linear*> adaptable_layers(const Model& model) {
  std::map<std::string, nn::Linear*> layers;
  for (const Model::Block& block : model.blocks()) {
    if (&block == &model.blocks().back() && model.blocks().size() > 1) break;
    for (const auto& module : block.module->named_modules(block.prefix)) {
      auto* linear = dynamic_cast<nn::Linear*>(module.value().get());
      if (linear != nullptr && !selects(model.import_rules.heads, module.key())) layers[module.key()] = linear;
    }
  }
  return layers;
}

/// As in PEFT, a target such as `q_proj` also stands for every layer whose path ends like that.
Patterns as_patterns(Patterns targets, const std::vector<std::string>& names) {
  for (std::string& target : targets) {
    const size_t start = target.starts_with('!') ? 1 : 0;
    const auto selects_any = [&](const std::string& pattern) {
      return std::ranges::any_of(names, [&](const std::string& name) { return selects({pattern}, name); });
    };
    if (!selects_any(target.substr(start)) && selects_any("*." + target.substr(start))) target.insert(start, "*.");
  }
  return targets;
}

nn::StorageFormat format_of(const nn::Parameter& parameter, nn::StorageFormat base_format) {
  if (!parameter.initializer || base_format == nn::StorageFormat::kFull) return nn::StorageFormat::kFull;
  if (parameter.purpose.role == nn::Role::kEmbedding) return nn::StorageFormat::kBf16;
  return parameter.purpose.role == nn::Role::kDense ? base_format : nn::StorageFormat::kFull;
}

/// Returns a state dict's tensor with the values that it has once it is stored in `format`.
at::Tensor rounded(const at::Tensor& tensor, const nn::Parameter& parameter, nn::StorageFormat format) {
  if (format == nn::StorageFormat::kBf16) return tensor.to(at::kBFloat16);
  return parameter.oriented(kernels::QuantizedMatrix::of(parameter.oriented(tensor)).values());
}

/// Returns the tensors of an adapter's file under the names of the model.
TensorSources tensors_of(const SavedAdapter& adapter, const Model& model) {
  static const std::regex kAddedByPeft(R"(^base_model\.model\.|\.(base_layer|modules_to_save|default)(?=\.))");
  TensorSources tensors;
  for (const auto& [saved_name, source] : sources_in(*adapter.file)) {
    std::string name = std::regex_replace(saved_name.substr(0, 1000), kAddedByPeft, "");
    std::string suffix;
    if (is_adapter_matrix(name)) {
      suffix = name.substr(name.size() - kMatrixA.size());
      name.replace(name.size() - suffix.size(), suffix.size(), ".weight");
    }
    name = model.import_rules.rename(name);
    if (!name.ends_with(".weight") && !suffix.empty())
      throw InputError("{} adapts {}, which is tied to the embedding here; merge it with PEFT first",
                       adapter.file->path().string(), saved_name);
    if (!suffix.empty()) name.replace(name.rfind('.'), std::string::npos, suffix);
    if (!name.empty()) tensors[name] = {source.shape, [file = adapter.file, load = source.load] { return load(); }};
  }
  return tensors;
}

}  // namespace

void LoraOptions::describe(Fields& fields) {
  fields.add("rank", rank, "The rank of each adapter's update").at_least(1).at_most(4096);
  fields.add("alpha", alpha, "An adapter's output is multiplied by alpha / rank. auto is twice the rank")
      .or_word("auto")
      .above(0);
  fields.add("dropout", dropout, "The dropout rate of an adapter's input. 0 turns it off, and is faster")
      .at_least(0)
      .below(1);
  fields.add("targets", targets,
             "Names or patterns of the linear layers to adapt, such as [q_proj, v_proj]. By default, all but the head");
}

void add_adapters(Model& model, const LoraOptions& options, const Patterns& trained_whole) {
  const std::map<std::string, nn::Linear*> layers = adaptable_layers(model);
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const auto& [name, layer] : layers) names.push_back(name);
  if (names.empty())
    throw OptionError("", "needs a model with linear layers besides its head; use init.freeze instead");
  const Patterns targets = options.targets.empty() ? Patterns{"*"} : as_patterns(options.targets, names);
  check_patterns_match(targets, "targets", names);
  std::erase_if(names, [&](const std::string& name) {
    return !selects(targets, name) || selects(trained_whole, name + ".weight");
  });
  if (names.empty()) throw OptionError("targets", "leaves no layer to adapt; name one, or leave this key out");

  for (const nn::Parameter& parameter : model.parameters()) {
    if (!selects(model.import_rules.heads, parameter.name) && !selects(trained_whole, parameter.name))
      parameter.tensor.set_requires_grad(false);
  }
  for (const std::string& name : names)
    layers.at(name)->add_adapter(options.rank, options.scale(), {name + ".lora", options.dropout});
  model.has_dropout |= options.dropout > 0;
}

void store_as_base(Model& model, nn::StorageFormat format) {
  for (const nn::Parameter& parameter : model.parameters()) {
    if (parameter.tensor.requires_grad()) continue;
    model.mark_as_base(parameter.tensor);
    parameter.weight.set_storage(format_of(parameter, format));
  }
}

bool is_adapter_matrix(const std::string& name) { return name.ends_with(kMatrixA) || name.ends_with(kMatrixB); }

void merge_adapter(const Model& model, const SavedAdapter& adapter, TensorSources& tensors) {
  const AdapterSettings& settings = adapter.settings;
  TensorSources trained = tensors_of(adapter, model);
  std::erase_if(tensors, [&](const auto& named) {
    return is_adapter_matrix(named.first) || selects(settings.ignored, named.first);
  });
  for (const nn::Parameter& parameter : model.parameters()) {
    const nn::StorageFormat format = format_of(parameter, settings.base_format);
    if (format == nn::StorageFormat::kFull || !tensors.contains(parameter.name)) continue;
    auto& load = tensors.at(parameter.name).load;
    load = [=] { return rounded(load(), parameter, format); };
  }
  for (const auto& [name, source] : trained) {
    if (!is_adapter_matrix(name)) tensors[name] = source;
  }

  for (const nn::Parameter& parameter : model.parameters()) {
    const std::string layer = parameter.name.substr(0, parameter.name.rfind('.'));
    if (parameter.name != layer + ".weight" || parameter.whole_shape.size() != 2 || !tensors.contains(parameter.name))
      continue;
    const auto a = trained.find(layer + std::string(kMatrixA));
    const auto b = trained.find(layer + std::string(kMatrixB));
    if (a == trained.end() || b == trained.end() || a->second.shape.size() != 2) continue;
    const int64_t rank = a->second.shape[0];
    if (a->second.shape[1] != parameter.whole_shape[1] ||
        b->second.shape != std::vector{parameter.whole_shape[0], rank})
      continue;
    auto& load = tensors.at(parameter.name).load;
    load = [load, parameter, load_a = a->second.load, load_b = b->second.load, scale = settings.scale] {
      const at::Tensor update = load_b();
      const at::ScalarType type = at::promote_types(update.scalar_type(), at::kFloat);
      return at::add(load().to(type), parameter.oriented(at::mm(update.to(type), load_a().to(type))), scale);
    };
    trained.erase(a);
    trained.erase(b);
  }
  for (const auto& [name, source] : trained) {
    if (is_adapter_matrix(name))
      throw InputError("{}: {} {} fits no linear layer of the model; check that the adapter is for this base",
                       adapter.file->path().string(), name, source.shape);
  }
}

}  // namespace stoker
