#include <algorithm>

#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/experiments/sweep.h"
#include "stoker/trainer/recipe_files.h"

namespace stoker::cli {
namespace {

constexpr auto kRecipes = "recipe";
constexpr auto kSweeps = "sweep";
constexpr auto kKeys = "key";

void print_options(const std::vector<OptionHelp>& options) {
  for (const OptionHelp& option : options) {
    print_line("  {} = {}\n      {} [{}]", option.key, option.fallback, option.help, option.expected);
  }
}

/// The built-in files of a kind; none for a kind of component.
std::map<std::string, std::string_view> texts_of(const std::string& kind) {
  if (kind == kSweeps) return builtin_sweeps();
  return kind == kRecipes ? builtin_recipes() : std::map<std::string, std::string_view>();
}

std::vector<std::string> names_of_kind(const std::string& kind, const Registry& registry) {
  if (texts_of(kind).empty()) return registry.names(kind);
  std::vector<std::string> names;
  for (const auto& [name, text] : texts_of(kind)) names.push_back(name);
  return names;
}

/// A file's summary is its first line, a comment.
std::string summary(const std::string& kind, const std::string& name, const Registry& registry) {
  if (texts_of(kind).empty()) return std::string(registry.find(kind, name)->summary());
  const std::string_view text = texts_of(kind).at(name);
  return std::string(trim(text.substr(1, text.find('\n'))));
}

void print_kind(const std::string& kind, const Registry& registry) {
  print_line("{}:", kind);
  for (const std::string& name : names_of_kind(kind, registry))
    print_line("  {:<22} {}", name, summary(kind, name, registry));
}

void print_one(const std::string& kind, const std::string& name, const Registry& registry) {
  const std::vector<std::string> names = names_of_kind(kind, registry);
  if (std::ranges::find(names, name) == names.end())
    throw InputError("there is no {} {}; {}", kind, name, suggest(name, names));
  if (!texts_of(kind).empty()) {
    print_text(texts_of(kind).at(name));
    return;
  }
  print_line("{}: {}", name, summary(kind, name, registry));
  print_options(registry.find(kind, name)->help());
}

}  // namespace

int ListCommand::run(const Registry& registry) const {
  if (markdown) {
    print_text(recipe_reference(registry));
    return 0;
  }
  std::vector<std::string> kinds = registry.kinds();
  kinds.insert(kinds.begin(), {kRecipes, kSweeps});
  if (kind.empty()) {
    for (const std::string& each : kinds) print_kind(each, registry);
    print_line("\n`stoker list KIND NAME` shows one with its options, and `stoker list key` the rest of a recipe.");
    return 0;
  }

  kinds.emplace_back(kKeys);
  const std::string singular = kind.ends_with('s') ? kind.substr(0, kind.size() - 1) : kind;
  if (std::ranges::find(kinds, singular) == kinds.end())
    throw InputError("there is no kind {}; {}", kind, suggest(kind, kinds));
  if (singular == kKeys) {
    std::vector<OptionHelp> keys = help_for<Recipe>();
    std::erase_if(keys, [&](const OptionHelp& option) { return !option.key.starts_with(name); });
    if (keys.empty()) throw InputError("no key starts with {}; `stoker list key` shows them all", name);
    print_options(keys);
  } else if (name.empty()) {
    print_kind(singular, registry);
  } else {
    print_one(singular, name, registry);
  }
  return 0;
}

}  // namespace stoker::cli
