#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/trainer/recipe.h"

namespace stoker {

/// The texts of the recipes inside the library, by name.
std::map<std::string, std::string_view> builtin_recipes();

/// A recipe that is named or written out in another file, with all that it extends, and not yet checked.
Value resolve_recipe(const Value& recipe, const Registry& registry);

/// Reads a file, a built-in's name or a run folder, follows `extends`, and applies `key.path=value` overrides.
/// For `inherited`, see `Recipe::read`.
Recipe load_recipe(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry,
                   const Json& inherited = {});

}  // namespace stoker
