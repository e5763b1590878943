#include "stoker/models/import.h"

#include <fmt/ranges.h>

#include <set>

#include "stoker/base/log.h"

namespace stoker {

TensorFeed import_weights(const Model& model, const SafetensorsReader& reader) {
  const Model::ImportRules& rules = model.import_rules;
  TensorSources sources;
  for (const TensorEntry& entry : reader.entries()) {
    const std::string name = rules.rename(entry.name);
    if (!name.empty() && (name == entry.name || !sources.contains(name))) sources[name] = &entry;
  }

  const auto note_if_head = [&](const std::string& name, std::set<std::string>& heads) {
    const auto head =
        std::ranges::find_if(rules.heads, [&](const std::string& one) { return name.starts_with(one + "."); });
    if (head != rules.heads.end()) heads.insert(*head);
    return head != rules.heads.end();
  };
  std::set<std::string> fresh;
  NamedTensors targets = model.outline();
  std::erase_if(targets, [&](const auto& target) {
    const auto source = sources.find(target.first);
    return (source == sources.end() || target.second.sizes() != source->second->shape) &&
           note_if_head(target.first, fresh);
  });
  std::set<std::string> dropped;
  std::erase_if(sources, [&](const auto& source) {
    return std::ranges::count(targets, source.first, &NamedTensors::value_type::first) == 0 &&
           note_if_head(source.first, dropped);
  });

  TensorFeed feed = feed_for(targets, reader, sources);
  if (!dropped.empty()) log::info("dropped the heads of another task: {}", fmt::join(dropped, ", "));
  if (!fresh.empty()) log::info("starting with new weights in: {}", fmt::join(fresh, ", "));
  return feed;
}

}  // namespace stoker
