#include "stoker/report/settings.h"

#include <algorithm>

#include "stoker/formats/yaml.h"

namespace stoker::report {
namespace {

void add_leaves(const Value& value, const std::string& key, Json& leaves) {
  if (!value.is_map() && std::ranges::none_of(value.items, &Value::is_map)) {
    leaves[key] = value.is_scalar() ? value.text : value.str();
    return;
  }
  for (size_t i = 0; i < value.items.size(); ++i)
    add_leaves(value.items[i], join_keys(key, value.is_map() ? value.items[i].key : std::to_string(i)), leaves);
}

}  // namespace

Json flatten(const Value& value) {
  Json leaves = Json::object();
  add_leaves(value, "", leaves);
  return leaves;
}

Json settings_of(const fs::path& run) {
  const fs::path recipe = run / "recipe.yaml";
  return fs::exists(recipe) ? flatten(read_yaml(recipe)) : Json::object();
}

}  // namespace stoker::report
