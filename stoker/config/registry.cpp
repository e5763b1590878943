#include "stoker/config/registry.h"

#include <algorithm>

#include "stoker/base/text.h"

namespace stoker {

std::vector<std::string> Registry::kinds() const {
  std::vector<std::string> kinds;
  for (const auto& component : components_) {
    if (std::ranges::find(kinds, component->kind()) == kinds.end()) kinds.emplace_back(component->kind());
  }
  return kinds;
}

std::vector<std::string> Registry::names(std::string_view kind) const {
  std::vector<std::string> names;
  for (const auto& component : components_) {
    if (component->kind() == kind) names.emplace_back(component->name());
  }
  return names;
}

detail::ComponentPtr Registry::find(std::string_view kind, std::string_view name) const {
  for (const auto& component : components_) {
    if (component->kind() == kind && component->name() == name) return component;
  }
  return nullptr;
}

void Registry::insert(detail::ComponentPtr component) {
  if (find(component->kind(), component->name())) {
    throw Error("the {} {} is registered twice; give one of them another name", component->kind(), component->name());
  }
  components_.push_back(std::move(component));
}

void Registry::adopt(const std::string& name, const Value& recipe) {
  for (const Value& section : recipe.items) {
    if (const detail::ComponentPtr& own = section.component)
      std::ranges::replace(components_, find(own->kind(), own->name()), own);
  }
  insert_unknown(recipe);
  recipes_.set(name, recipe);
}

void Registry::insert_unknown(const Value& value) {
  if (value.component && !find(value.component->kind(), value.component->name())) insert(value.component);
  for (const Value& item : value.items) insert_unknown(item);
}

namespace detail {

ComponentPtr read_component(const Source& source, const Registry& registry, std::string_view kind,
                            const ComponentPtr& fallback) {
  if (!source.value.is_map() && !source.value.is_scalar()) fail_expected(source, "a name, or a map with a type");
  const Source type = source.value.is_scalar() ? source : source.at("type");
  const std::vector<std::string> names = registry.names(kind);
  if (type.value.is_null() && !fallback) {
    type.fail(fmt::format("is missing; write {{type: NAME, ...}} with one of {}", fmt::join(names, ", ")));
  }
  const ComponentPtr defaults = type.value.is_null() ? fallback : registry.find(kind, names[read_name(type, names)]);

  Source options = source;
  options.value.kind = Value::Kind::kMap;
  options.value.erase("type");
  return defaults->with(options, registry);
}

Value write_component(const ComponentPtr& component, Selection selection) {
  if (!component) return {};
  Value map = Value::map();
  map.component = component;
  map.set("type", Value::scalar(std::string(component->name())));
  for (const Value& entry : component->write(selection).items) map.items.push_back(entry);
  return map;
}

}  // namespace detail
}  // namespace stoker
