#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/config/registry.h"

namespace stoker {

/// Returns the YAML text of each built-in recipe, by name.
std::map<std::string, std::string_view> builtin_recipes();

/// Returns a recipe that another file names or spells out, merged with all that it `extends`. Its keys are not checked
/// yet.
Value expand_recipe(const Value& recipe, const Registry& registry);

/// Reads a recipe file, a built-in recipe or a run folder's recipe, follows `extends`, and applies overrides such as
/// `optimizer.lr=0.1`. Its keys are not checked yet.
Value read_recipe_file(const std::string& reference, const std::vector<std::string>& overrides,
                       const Registry& registry);

}  // namespace stoker
