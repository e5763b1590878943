#include "stoker/recipe/recipe_files.h"

#include <algorithm>

#include "stoker/base/embedded.h"
#include "stoker/base/text.h"
#include "stoker/checkpoint/run_folder.h"
#include "stoker/formats/text_file.h"
#include "stoker/formats/yaml.h"

namespace stoker {
namespace {

struct Document {
  std::string identity;  ///< A built-in's name or a file's full path.
  Value value;
};

/// A file or run wins over a built-in of the same name, except in what a built-in extends. A program's own recipe wins
/// over both, since the program's file often has its name.
Document open_document(const std::string& reference, const Origin& from, const std::vector<std::string>& chain,
                       const Registry& registry) {
  if (const Value* adopted = registry.adopted(reference)) return {reference, *adopted};
  const auto builtins = builtin_recipes();
  const fs::path path = resolve_path(reference, from.folder);
  const fs::path file = fs::is_directory(path) ? path / RunFolder::kRecipeFile : path;
  const bool asked_by_builtin = !chain.empty() && builtins.contains(chain.back());
  if (fs::exists(file) && !asked_by_builtin) {
    const std::string shown = file.lexically_proximate(fs::current_path());
    return {file, parse_yaml(read_text(file, kMaxYamlBytes), shown.starts_with("..") ? file.string() : shown,
                             file.parent_path())};
  }
  if (const auto builtin = builtins.find(reference); builtin != builtins.end()) {
    return {reference, parse_yaml(std::string(builtin->second), "built-in recipe " + reference)};
  }
  std::vector<std::string> names;
  names.reserve(builtins.size());
  for (const auto& [name, text] : builtins) names.push_back(name);
  if (fs::exists(path.string() + ".yaml")) names = {reference + ".yaml"};
  throw InputError("{}{} is not a recipe file, a run folder or a built-in recipe; {}",
                   from.place.empty() ? "" : from.place + ": ", reference, suggest(reference, names));
}

Value extend(Value value, const std::vector<std::string>& chain, const Registry& registry);

Value open_and_extend(const std::string& reference, const Origin& from, std::vector<std::string> chain,
                      const Registry& registry) {
  auto [identity, value] = open_document(reference, from, chain, registry);
  const bool is_cycle = std::ranges::find(chain, identity) != chain.end();
  chain.push_back(identity);
  if (is_cycle)
    throw InputError("{}: extends goes in a circle: {}; remove one link", from.place, fmt::join(chain, " → "));
  return extend(std::move(value), chain, registry);
}

/// Returns the recipe merged over everything that it extends.
Value extend(Value value, const std::vector<std::string>& chain, const Registry& registry) {
  if (!value.is_map()) {
    throw InputError("{} is {}; a recipe has keys such as task, data and model. See `stoker list recipe quickstart`",
                     value.origin.place, value.is_null() ? "empty" : "not a map");
  }

  Value merged = Value::map();
  if (const Value* parent = value.find("extends"); parent != nullptr && !parent->is_null()) {
    if (!parent->is_scalar()) Source{*parent, "extends"}.fail("must name one recipe; got " + parent->str());
    merged = open_and_extend(parent->text, parent->origin, chain, registry);
  }
  value.erase("extends");
  merge(merged, value);
  merged.origin = value.origin;
  return merged;
}

}  // namespace

std::map<std::string, std::string_view> builtin_recipes() { return embedded_in("recipes"); }

Value expand_recipe(const Value& recipe, const Registry& registry) {
  return recipe.is_scalar() ? open_and_extend(recipe.text, recipe.origin, {}, registry) : extend(recipe, {}, registry);
}

Value read_recipe_file(const std::string& reference, const std::vector<std::string>& overrides,
                       const Registry& registry) {
  Value value = open_and_extend(reference, {}, {}, registry);
  for (const std::string& assignment : overrides) merge(value, parse_override(assignment));
  return value;
}

}  // namespace stoker
