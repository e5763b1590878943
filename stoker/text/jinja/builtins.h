#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "stoker/text/jinja/limits.h"
#include "stoker/text/jinja/value.h"

namespace stoker::jinja {

inline constexpr size_t kMaxParameters = 5;

/// One call of a filter, a test, a method or a function.
struct Call {
  /// The value before the `|`, the `is` or the dot.
  const Value& self;
  /// The arguments, in the order of the parameters. One that was left out is undefined.
  std::array<Value, kMaxParameters> arguments;
  Budget& budget;

  const Value& operator[](size_t index) const { return arguments.at(index); }
};

struct Builtin {
  std::string_view name;
  std::array<std::string_view, kMaxParameters> parameters;
  Value (*run)(const Call& call);

  /// Matches the arguments with the parameters, and runs the built-in. `keywords` name the last arguments.
  Value call(const Value& self, std::span<const Value> arguments, std::span<const std::string> keywords,
             Budget& budget) const;
};

/// These return null if Stoker has no built-in of that name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& self, std::string_view name);
const Builtin* find_function(std::string_view name);

/// Returns the built-in, or throws if it is null. `kind` is a word such as "filter".
const Builtin& require_builtin(const Builtin* builtin, std::string_view kind, std::string_view name);

}  // namespace stoker::jinja
