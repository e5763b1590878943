#pragma once

#include <string>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/config/value.h"

namespace stoker {

/// A value together with its full dotted key, which lets an error message point to the line that caused it.
struct Source {
  Value value;
  std::string key;

  /// Returns the value at a dotted key below this one. A key that is absent gives null, with its parent's origin.
  Source at(std::string_view relative_key) const;

  /// Throws an `InputError` such as "recipe.yaml:12: optimizer.lr <problem>".
  [[noreturn]] void fail(std::string_view problem) const;

  /// Calls `function`. If that throws an `OptionError` for a key below this one, this throws an `InputError` that also
  /// gives the file, the line and the full key.
  template <class Function>
  decltype(auto) blame(const Function& function) const {
    try {
      return function();
    } catch (const OptionError& error) {
      at(error.key()).fail(error.problem());
    }
  }
};

}  // namespace stoker
