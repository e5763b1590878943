#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stoker/text/jinja/traced_text.h"

namespace stoker::jinja {

class Value;
struct Builtin;
struct Statement;

using Items = std::vector<Value>;
/// The keys and values of a dictionary, in insertion order.
using Entries = std::vector<std::pair<Value, Value>>;

/// The value of a variable or an attribute that does not exist. An argument that was left out has no `name`.
struct Undefined {
  std::string_view name;
};
struct None {};

/// The Python type that a list stands for. A view is the result of `range()` or `keys()`, and a generator that of a
/// filter such as `map`.
enum class ListType : uint8_t { kList, kTuple, kView, kGenerator };

/// The bytes that a list or a dictionary holds with all its descendants, and how many levels it has.
struct Extent {
  size_t bytes = 0;
  int depth = 0;
};

struct List {
  Items items;
  ListType type;
  Extent extent;
};

struct Dict {
  Entries entries;
  Extent extent;
};

/// The variable `loop` in a `for` tag.
struct Loop {
  std::shared_ptr<const List> list;
  size_t index;
};

/// The result of `namespace()`, which is the only value that can change. The interpreter owns its entries, so a
/// namespace that contains itself does not leak.
struct Namespace {
  Entries* entries;
};

struct Macro {
  const Statement* definition;
};

struct Function {
  const Builtin* builtin;
};

/// A value in a template, which behaves as it does in Python. It is cheap to copy, and threads may share it.
class Value {
 public:
  Value() = default;
  /// Holds a `bool`, an `int64_t`, a `double` or one of the small structs above.
  template <class T>
  static Value of(T held) {
    Value value;
    value.held_.emplace<T>(std::move(held));
    return value;
  }
  static Value string(TracedText text);
  static Value string(std::string_view text);
  /// These two throw if the value would be too large or too deep. Of two equal keys, the later one sets the value.
  static Value list(Items items, ListType type = ListType::kList);
  static Value dict(const Entries& entries);

  /// Returns what the value holds if that is a `T`, and otherwise null.
  template <class T>
  const T* get() const {
    if constexpr (std::is_same_v<T, TracedText> || std::is_same_v<T, List> || std::is_same_v<T, Dict>) {
      const auto* pointer = std::get_if<std::shared_ptr<const T>>(&held_);
      return pointer == nullptr ? nullptr : pointer->get();
    } else {
      return std::get_if<T>(&held_);
    }
  }
  template <class T>
  bool is() const {
    return get<T>() != nullptr;
  }
  /// Booleans count as integers and as numbers.
  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  /// Whether the value is an argument that was left out or is `none`.
  bool is_omitted() const { return is<None>() || (is<Undefined>() && get<Undefined>()->name.empty()); }
  bool is_true() const;

  /// These throw if the value has another type.
  int64_t integer() const;
  double number() const;
  const TracedText& text() const;
  /// Returns what a `for` tag visits: a list's items, a dictionary's keys or a string's code points.
  std::shared_ptr<const List> iterate() const;

  Extent extent() const;
  /// Names the value's type for an error message, as in "a string" or "the undefined `tools`".
  std::string description() const;

  bool operator==(const Value& other) const;

 private:
  std::variant<Undefined, None, bool, int64_t, double, std::shared_ptr<const TracedText>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, Loop, Namespace, Macro, Function>
      held_;
};

/// Returns the value that belongs to a key, or null.
const Value* find_entry(const Entries& entries, const Value& key);
/// Replaces the value of a key, or adds the key.
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace stoker::jinja
