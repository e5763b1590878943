#pragma once

#include <string>
#include <vector>

/// Choosing a model's tensors by name.
namespace stoker {

/// Shell patterns such as `*.bias`. One that names a module selects all of it, and one that starts with `!` takes back
/// what those before it selected.
using Patterns = std::vector<std::string>;

bool selects(const Patterns& patterns, const std::string& name);

/// A pattern that fits nothing is almost surely a mistake, and would go unnoticed. The `OptionError` is for `key`.
void refuse_idle_patterns(const Patterns& patterns, const std::string& key, const std::vector<std::string>& names);

}  // namespace stoker
