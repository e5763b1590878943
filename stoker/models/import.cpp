#include "stoker/models/import.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/models/class_rows.h"
#include "stoker/models/target_scale.h"

namespace stoker {
namespace {

TensorSources renamed(const TensorReader& reader, const Model& model, size_t prefix_size) {
  TensorSources sources;
  for (const auto& [full_name, source] : sources_in(reader)) {
    const std::string own = full_name.substr(prefix_size);
    const std::string name = model.import_rules.rename(own);
    if (!name.empty() && (name == own || !sources.contains(name))) sources[name] = source;
  }
  return sources;
}

/// Returns the file's tensors under the model's names. Wrappers such as DistributedDataParallel, torch.compile and
/// Lightning add a prefix to every name, so this drops the shared prefix whose removal makes the most names match.
TensorSources find_sources(const TensorReader& reader, const Model& model, const NamedTensors& targets) {
  const auto count_fitting = [&](const TensorSources& sources) {
    return std::ranges::count_if(targets, [&](const auto& target) { return sources.contains(target.first); });
  };
  TensorSources best = renamed(reader, model, 0);
  const std::string first = reader.entries().empty() ? "" : reader.entries().front().name;
  for (size_t dot = first.find('.'); dot != std::string::npos; dot = first.find('.', dot + 1)) {
    const auto has_prefix = [&](const TensorEntry& entry) { return entry.name.starts_with(first.substr(0, dot + 1)); };
    if (!std::ranges::all_of(reader.entries(), has_prefix)) break;
    if (TensorSources sources = renamed(reader, model, dot + 1); count_fitting(sources) > count_fitting(best))
      best = std::move(sources);
  }
  return best;
}

void leave_out(const Patterns& patterns, NamedTensors& targets, TensorSources& sources) {
  const auto is_selected = [&](const auto& named) { return selects(patterns, named.first); };
  std::erase_if(targets, is_selected);
  std::erase_if(sources, is_selected);
}

/// Returns new values for a head's parameter, in which row i is row `rows[i]` of `theirs` unless that is negative.
at::Tensor with_known_rows(const nn::Parameter& parameter, const at::Tensor& theirs, const std::vector<int64_t>& rows,
                           uint64_t seed) {
  at::Tensor ours = at::empty(parameter.whole_shape, at::kFloat);
  if (parameter.initializer) {
    parameter.initializer->fill(ours, Random(seed).fork("init").fork(parameter.name), parameter.whole_shape, {});
  } else {
    ours.copy_(parameter.tensor.detach()).nan_to_num_();  // Under ZeRO 3 the module holds no values.
  }
  for (int64_t i = 0; const int64_t row : rows) {
    if (row >= 0) ours[i].copy_(theirs[row]);
    ++i;
  }
  return ours;
}

/// Takes the class head out of `targets` and `sources` and returns its tensors, unless it can be copied row for row.
LazyStateDict match_class_head(const Model& model, const ImportOptions& options, NamedTensors& targets,
                               TensorSources& sources) {
  const ImportRules& rules = model.import_rules;
  if (rules.heads.empty() || options.classes.empty()) return {};
  const std::string& head = rules.class_head.empty() ? rules.heads.back() : rules.class_head;
  std::vector<nn::Parameter> parameters = model.parameters();
  std::erase_if(parameters, [&](const nn::Parameter& parameter) { return !selects({head}, parameter.name); });
  const auto has_rows_to_match = [&](const nn::Parameter& parameter) {
    std::vector<int64_t> shape = parameter.whole_shape;
    if (shape.empty() || shape.front() != std::ssize(options.classes) || !sources.contains(parameter.name))
      return false;
    shape.front() = std::ssize(options.file_classes);
    return shape == sources.at(parameter.name).shape;
  };
  if (options.has_foreign_head) {
    if (std::ranges::none_of(sources, [&](const auto& source) { return selects({head}, source.first); })) return {};
    log::info("{} starts with new weights, because the file's head was trained for another kind of task", head);
    leave_out({head}, targets, sources);
    return {};
  }
  if (parameters.empty() || !std::ranges::all_of(parameters, has_rows_to_match)) return {};
  const std::optional<std::vector<int64_t>> rows = match_classes(head, options.classes, options.file_classes);
  if (!rows) return {};

  LazyStateDict state;
  for (const nn::Parameter& parameter : parameters) {
    if (std::ranges::max(*rows) < 0) break;
    state[parameter.name] = [parameter, rows = *rows, load = sources.at(parameter.name).load, seed = options.seed] {
      return with_known_rows(parameter, load(), rows, seed);
    };
  }
  leave_out({head}, targets, sources);
  return state;
}

/// Removes each remaining head from `targets` and `sources` unless all its tensors can be copied, and logs why.
void match_other_heads(const std::vector<std::string>& heads, NamedTensors& targets, TensorSources& sources) {
  std::map<std::string, std::vector<std::string>> notes;
  for (const std::string& head : heads) {
    const auto belongs = [&](const auto& named) { return selects({head}, named.first); };
    const auto differs = [&](const auto& target) {
      return belongs(target) &&
             (!sources.contains(target.first) || target.second.sizes() != sources.at(target.first).shape);
    };
    const bool is_ours = std::ranges::any_of(targets, belongs);
    const bool is_theirs = std::ranges::any_of(sources, belongs);
    if (is_ours && std::ranges::none_of(targets, differs)) continue;
    if (is_ours) notes[is_theirs ? "replaced a head of another size" : "starting with new weights in"].push_back(head);
    if (is_theirs && !is_ours) notes["dropped the heads of another task"].push_back(head);
    leave_out({head}, targets, sources);
  }
  for (const auto& [note, names] : notes) log::info("{}: {}", note, fmt::join(names, ", "));
}

}  // namespace

LazyStateDict import_weights(const Model& model, const TensorReader& reader, const ImportOptions& options) {
  NamedTensors targets = model.metadata();
  std::erase_if(targets, [](const auto& target) { return is_adapter_matrix(target.first); });
  TensorSources sources = find_sources(reader, model, targets);
  if (model.import_rules.convert) model.import_rules.convert(sources, options.trained_on);
  for (const SavedAdapter& adapter : options.adapters) merge_adapter(model, adapter, sources);

  std::vector<std::string> names;
  for (const auto& [name, tensor] : targets) names.push_back(name);
  for (const auto& [name, entry] : sources) names.push_back(name);
  check_patterns_match(options.ignored, "ignore", names);
  leave_out(options.ignored, targets, sources);
  LazyStateDict state = match_class_head(model, options, targets, sources);
  match_other_heads(model.import_rules.heads, targets, sources);
  // Older files lack this counter, which nothing depends on.
  std::erase_if(targets, [&](const auto& target) {
    return target.first.ends_with("num_batches_tracked") && !sources.contains(target.first);
  });
  state.merge(
      state_dict_for(targets, reader, sources, "name the model that wrote it, or leave these out with init.ignore"));
  if (options.scales && state.contains(model.output_layer + ".weight"))
    rescale_output_layer(state, model, options.scales->first, options.scales->second);
  return state;
}

}  // namespace stoker
