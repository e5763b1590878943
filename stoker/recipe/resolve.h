#pragma once

#include <string>
#include <vector>

#include "stoker/recipe/recipe.h"

/// The one step of loading a recipe that looks at `init.from`, and so may download. Parsing, in `Recipe::read`, never
/// does.
namespace stoker {

/// Completes a recipe with what it leaves to `init.from`, and then reads it. Three things are taken from there, and the
/// recipe's own keys override them:
///
/// - the architecture, for `model: auto` or a model whose adapter says that the recipe leaves it open;
/// - the image size and the normalisation that the weights expect, unless `data.transforms.train` is given;
/// - under `lora`, the type of the weights, for `init.storage: auto`.
///
/// `Recipe::inherited` records what was taken. A run keeps that record, and passes it back as `inherited` when it
/// resumes, so `init.from` is not looked at again.
Recipe resolve_recipe(Value recipe, const Registry& registry, const Json& inherited = {});

/// Applies `read_recipe_file` and then `resolve_recipe`.
Recipe load_recipe(const std::string& reference, const std::vector<std::string>& overrides, const Registry& registry,
                   const Json& inherited = {});

}  // namespace stoker
