#pragma once

#include <string>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/base/value.h"

namespace stoker {

/// A value together with its full key, which lets an error point at the line that caused it.
struct Source {
  Value value;
  std::string key;

  /// The value at a dotted key below this one. What was not written keeps its parent's origin.
  Source at(std::string_view relative_key) const;

  /// Throws "recipe.yaml:12: optimizer.lr <problem>".
  [[noreturn]] void fail(std::string_view problem) const;

  /// Calls `function`, and turns an `OptionError` for a key below this one into a located error.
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
