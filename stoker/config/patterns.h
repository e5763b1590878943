#pragma once

#include <string>
#include <vector>

/// These patterns select a model's tensors by name.
namespace stoker {

/// A list of shell patterns such as `*.bias`. A pattern that names a module selects every tensor in it. `!` excludes:
/// `["*", "!fc"]` selects everything except `fc`. The last pattern that matches a name decides.
using Patterns = std::vector<std::string>;

bool selects(const Patterns& patterns, const std::string& name);

/// Throws an `OptionError` for `key` if a pattern matches none of `names`. Such a pattern is almost surely a mistake,
/// and would otherwise go unnoticed.
void check_patterns_match(const Patterns& patterns, const std::string& key, const std::vector<std::string>& names);

}  // namespace stoker
