#include "stoker/config/value.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "stoker/base/error.h"

namespace stoker {
namespace {

std::optional<size_t> parse_index(std::string_view text) {
  size_t index = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return index;
}

bool types_differ(const Value& a, const Value& b) {
  const Value* first = a.find("type");
  const Value* second = b.find("type");
  return first != nullptr && second != nullptr && first->text != second->text;
}

void merge_at(Value& base, const Value& patch, const std::string& path);

void merge_element(Value& list, const std::string& key, const Value& patch, const std::string& path) {
  const std::optional<size_t> index = parse_index(key);
  if (!index || *index > list.items.size()) {
    throw InputError("{}: {} does not exist: {} is a list of {}, numbered from 0", patch.origin.place,
                     join_keys(path, key), path, list.items.size());
  }
  if (*index == list.items.size()) list.items.emplace_back();
  if (patch.is_null()) {
    list.items.erase(list.items.begin() + static_cast<ptrdiff_t>(*index));
  } else {
    merge_at(list.items[*index], patch, join_keys(path, key));
  }
}

void merge_entry(Value& base, const Value& entry, const std::string& path) {
  const size_t dot = entry.key.find('.');
  const std::string key = entry.key.substr(0, dot);
  const Value patch = dot == std::string::npos ? entry : nest(entry.key.substr(dot + 1), entry);
  if (base.is_list()) {
    merge_element(base, key, patch, path);
    return;
  }
  // A null stays in the tree, where it reads as the default, so that a misspelt key is still noticed.
  const Value* old = base.find(key);
  Value merged = old == nullptr ? Value() : *old;
  merge_at(merged, patch, join_keys(path, key));
  base.set(key, std::move(merged));
}

void merge_at(Value& base, const Value& patch, const std::string& path) {
  if (patch.is_scalar() && base.is_map() && base.find("type") != nullptr) {
    merge_at(base, nest("type", patch), path);
  } else if (!patch.is_map()) {
    base = patch;
  } else {
    if (base.is_scalar()) base = nest("type", base);
    const bool indexes = base.is_list() && std::ranges::all_of(patch.items, [](const Value& entry) {
                           return parse_index(entry.key.substr(0, entry.key.find('.'))).has_value();
                         });
    if (!indexes && (!base.is_map() || types_differ(base, patch))) {
      base = Value::map();
      base.origin = patch.origin;
    }
    for (const Value& entry : patch.items) merge_entry(base, entry, path);
  }
}

void collect_differences(const Value& before, const Value& after, const std::string& path,
                         std::vector<Difference>& found) {
  if (before.is_map() && after.is_map()) {
    if (types_differ(before, after)) {
      found.push_back({join_keys(path, "type"), before.find("type")->text, after.find("type")->text});
      return;
    }
    for (const Value& entry : after.items) {
      const Value* old = before.find(entry.key);
      collect_differences(old == nullptr ? Value() : *old, entry, join_keys(path, entry.key), found);
    }
  } else if (before.is_list() && after.is_list() && before.items.size() == after.items.size()) {
    for (size_t i = 0; i < after.items.size(); ++i) {
      collect_differences(before.items[i], after.items[i], join_keys(path, std::to_string(i)), found);
    }
  } else if (before.str() != after.str()) {
    found.push_back({path, before.str(), after.str()});
  }
}

}  // namespace

Value Value::scalar(std::string text) {
  Value value;
  value.kind = Kind::kScalar;
  value.text = std::move(text);
  return value;
}

Value Value::list(std::vector<Value> items) {
  Value value;
  value.kind = Kind::kList;
  value.items = std::move(items);
  return value;
}

Value Value::map() {
  Value value;
  value.kind = Kind::kMap;
  return value;
}

const Value* Value::find(std::string_view name) const {
  if (is_list()) {
    const std::optional<size_t> index = parse_index(name);
    return index && *index < items.size() ? &items[*index] : nullptr;
  }
  const auto entry = std::ranges::find(items, name, &Value::key);
  return entry == items.end() ? nullptr : &*entry;
}

void Value::set(std::string name, Value value) {
  const auto entry = std::ranges::find(items, name, &Value::key);
  value.key = std::move(name);
  if (entry == items.end()) {
    items.push_back(std::move(value));
  } else {
    *entry = std::move(value);
  }
}

void Value::erase(std::string_view name) {
  std::erase_if(items, [&](const Value& entry) { return entry.key == name; });
}

std::string Value::str() const {
  if (is_null()) return "null";
  if (is_scalar()) return text.empty() ? "\"\"" : text;
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Value& item : items) parts.push_back(is_map() ? item.key + ": " + item.str() : item.str());
  return is_map() ? fmt::format("{{{}}}", fmt::join(parts, ", ")) : fmt::format("[{}]", fmt::join(parts, ", "));
}

Json Value::json() const {
  if (is_null()) return nullptr;
  if (is_scalar()) {
    const Json literal = parse_json(text);
    return literal.is_number() || literal.is_boolean() ? literal : Json(text);
  }
  Json container = is_map() ? Json::object() : Json::array();
  for (const Value& item : items) (is_map() ? container[item.key] : container.emplace_back()) = item.json();
  return container;
}

Value nest(std::string key, Value value) {
  Value map = Value::map();
  map.origin = value.origin;
  map.set(std::move(key), std::move(value));
  return map;
}

void merge(Value& base, const Value& patch) { merge_at(base, patch, base.key); }

std::vector<Difference> differences(const Value& before, const Value& after) {
  std::vector<Difference> found;
  collect_differences(before, after, "", found);
  return found;
}

std::string join_keys(std::string_view parent, std::string_view child) {
  return fmt::format("{}{}{}", parent, parent.empty() || child.empty() ? "" : ".", child);
}

}  // namespace stoker
