#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"

namespace stoker {

namespace detail {
class AnyComponent;
}

/// The place where a value was written.
struct Origin {
  std::string place;             ///< The place for messages, such as "recipe.yaml:12" or "command line".
  std::filesystem::path folder;  ///< The base of relative paths. It is empty for the current folder.
};

/// An untyped part of a recipe: a YAML tree in which each node records its origin.
struct Value {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;           ///< This value's key, if it is an entry of a map.
  std::string text;          ///< The text of a scalar, as it was written.
  std::vector<Value> items;  ///< A list's elements or a map's entries.
  Origin origin;
  std::shared_ptr<const detail::AnyComponent> component;  ///< The component that wrote this map, if any.

  static Value scalar(std::string text);
  static Value list(std::vector<Value> items = {});
  static Value map();

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }

  /// Returns a map's entry by its key or a list's element by its index, or null if there is none.
  const Value* find(std::string_view name) const;
  void set(std::string name, Value value);
  void erase(std::string_view name);

  /// Returns the value as one line in YAML's flow style, for messages and hashes.
  std::string str() const;
  /// Returns the value as JSON. Scalars that look like numbers or booleans are converted to those types.
  Json json() const;
};

/// Returns the map `{key: value}`, with the same origin as `value`.
Value nest(std::string key, Value value);

/// Merges `patch` into `base`. Maps are merged key by key, and lists are replaced. A dotted key such as `a.0.b`
/// addresses a nested map entry or list element. Null resets an option to its default. A bare name is short for
/// `{type: name}`, and changing the type drops the old type's options.
void merge(Value& base, const Value& patch);

struct Difference {
  std::string key;
  std::string before;
  std::string after;
};

/// Returns the keys at which two trees differ. If a `type` differs, the options of that type are not listed.
std::vector<Difference> differences(const Value& before, const Value& after);

/// Joins two keys as "parent.child". If one of them is empty, it returns the other.
std::string join_keys(std::string_view parent, std::string_view child);

}  // namespace stoker
