#include "stoker/models/import.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "stoker/base/log.h"

namespace stoker {
namespace {

TensorSources rename(const TensorReader& reader, const Model& model, const NamedTensors& targets) {
  const auto has_target = [&](const std::string& prefix) {
    return std::ranges::any_of(targets, [&](const auto& target) { return target.first.starts_with(prefix); });
  };
  // What DistributedDataParallel and torch.compile put before every name.
  std::vector<std::string> wrappers{"module.", "_orig_mod.", "module."};
  std::erase_if(wrappers, has_target);

  TensorSources sources;
  for (const TensorEntry& entry : reader.entries()) {
    std::string name = entry.name;
    for (const std::string& wrapper : wrappers) name.erase(0, name.starts_with(wrapper) ? wrapper.size() : 0);
    name = model.import_rules.rename(name);
    if (!name.empty() && (name == entry.name || !sources.contains(name))) sources[name] = &entry;
  }
  return sources;
}

void leave_out(const Patterns& patterns, NamedTensors& targets, TensorSources& sources) {
  const auto is_selected = [&](const auto& named) { return selects(patterns, named.first); };
  std::erase_if(targets, is_selected);
  std::erase_if(sources, is_selected);
}

/// A head carries over whole, or not at all.
void settle_heads(const std::vector<std::string>& heads, NamedTensors& targets, TensorSources& sources) {
  std::map<std::string, std::vector<std::string>> notes;
  for (const std::string& head : heads) {
    const auto belongs = [&](const auto& named) { return selects({head}, named.first); };
    const auto differs = [&](const auto& target) {
      return belongs(target) &&
             (!sources.contains(target.first) || target.second.sizes() != sources.at(target.first)->shape);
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

TensorFeed import_weights(const Model& model, const TensorReader& reader, const Patterns& ignored) {
  NamedTensors targets = model.outline();
  TensorSources sources = rename(reader, model, targets);

  std::vector<std::string> names;
  for (const auto& [name, tensor] : targets) names.push_back(name);
  for (const auto& [name, entry] : sources) names.push_back(name);
  refuse_idle_patterns(ignored, "ignore", names);
  leave_out(ignored, targets, sources);
  settle_heads(model.import_rules.heads, targets, sources);
  // Older files lack this counter, which nothing depends on.
  std::erase_if(targets, [&](const auto& target) {
    return target.first.ends_with("num_batches_tracked") && !sources.contains(target.first);
  });
  return feed_for(targets, reader, sources, "name the model that wrote it, or leave these out with init.ignore");
}

}  // namespace stoker
