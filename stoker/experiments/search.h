#pragma once

#include <vector>

#include "stoker/config/options.h"

namespace stoker {

/// Passes a part of a sweep file through unparsed. It is checked later, as part of a trial's recipe.
template <>
struct Codec<Value> {
  static std::string expected() { return "part of a recipe"; }
  static void read(const Source& source, const Registry& /*registry*/, Value& target) { target = source.value; }
  static Value write(const Value& value, Selection /*selection*/) { return value; }
};

/// Values for some recipe keys, in the order in which they override the base recipe.
using Assignments = std::vector<Value>;

/// A sweep's `search` section.
struct SearchOptions {
  int64_t trials = 0;
  int64_t seed = 0;
  Value space;

  void describe(Fields& fields);
  /// Draws the values of each trial. A value depends only on the seed, its key and the trial's number, so a search with
  /// more trials starts with the same ones. `source` is the section, for errors.
  std::vector<Assignments> draw(const Source& source) const;
};

}  // namespace stoker
