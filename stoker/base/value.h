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

/// Where a value was written.
struct Origin {
  std::string place;             ///< "recipe.yaml:12" or "command line".
  std::filesystem::path folder;  ///< What relative paths start from; empty for the current folder.
};

/// A piece of a recipe before it has a type: a YAML tree whose nodes remember their origin.
struct Value {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string key;           ///< This value's key, if it is an entry of a map.
  std::string text;          ///< A scalar, as written.
  std::vector<Value> items;  ///< A list's elements or a map's entries.
  Origin origin;
  std::shared_ptr<const detail::AnyComponent> component;  ///< The one that wrote this map, if any.

  static Value scalar(std::string text);
  static Value list(std::vector<Value> items = {});
  static Value map();

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }

  /// A map's entry or, by its number, a list's element; null if there is none.
  const Value* find(std::string_view name) const;
  void set(std::string name, Value value);
  void erase(std::string_view name);

  /// One line in YAML's flow style, for messages and hashes.
  std::string str() const;
  /// Scalars that look like numbers or booleans become them.
  Json json() const;
};

/// The map `{key: value}`, written at the same place as `value`.
Value nest(std::string key, Value value);

/// Lays `patch` over `base`. Maps merge and lists replace; a dotted key reaches into maps and lists;
/// null stands for the default; a bare name stands for `{type: name}`, and a new type drops the old options.
void merge(Value& base, const Value& patch);

struct Difference {
  std::string key;
  std::string before;
  std::string after;
};

/// The keys at which two trees disagree. A changed `type` hides the options below it.
std::vector<Difference> differences(const Value& before, const Value& after);

/// "a.b", or the one of them that is not empty.
std::string join_keys(std::string_view parent, std::string_view child);

}  // namespace stoker
