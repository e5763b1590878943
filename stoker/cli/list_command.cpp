#include <algorithm>

#include "stoker/base/terminal.h"
#include "stoker/base/text.h"
#include "stoker/base/wrap.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/output.h"
#include "stoker/experiments/sweep.h"
#include "stoker/recipe/recipe_files.h"

namespace stoker::cli {
namespace {

constexpr auto kRecipes = "recipe";
constexpr auto kSweeps = "sweep";
constexpr auto kKeys = "key";
constexpr auto kFirstRecipe = "quickstart";
constexpr size_t kListedNameWidth = 22;

void print_options(const std::vector<OptionHelp>& options) {
  for (const OptionHelp& option : options) {
    print_wrapped(fmt::format("  {} = {}", option.key, option.fallback));
    print_wrapped(fmt::format("      {} [{}]", option.help, option.expected), "      ");
  }
}

/// Returns the built-in recipes or sweeps by name. For a kind of component, the result is empty.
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

/// Returns the description of a component, a recipe or a sweep. A file's description is the comment on its first line.
std::string description_of(const std::string& kind, const std::string& name, const Registry& registry) {
  if (texts_of(kind).empty()) return std::string(registry.find(kind, name)->summary());
  const std::string_view text = texts_of(kind).at(name);
  return std::string(trim(text.substr(1, text.find('\n'))));
}

void print_entry(const std::string& name, const std::string& description) {
  print_wrapped(fmt::format("  {:<{}} {}", name, kListedNameWidth, description),
                std::string(kListedNameWidth + 3, ' '));
}

void print_kind(const std::string& kind, const Registry& registry) {
  print_line("{}:", kind);
  for (const std::string& name : names_of_kind(kind, registry)) print_entry(name, description_of(kind, name, registry));
}

/// Prints a YAML file. On a terminal, long lines are wrapped so that a copy of the screen still means the same: a
/// comment moves above its line and repeats its `#`, and a value continues with a deeper indent.
void print_yaml(std::string_view text) {
  const int columns = stdout_columns();
  if (columns == 0) {
    print_text(text);
    return;
  }
  for (const std::string& line : split(trim(text), '\n')) {
    if (display_width(line) <= columns) {
      print_line(line);
      continue;
    }
    const std::string indent = line.substr(0, line.find_first_not_of(' '));
    const size_t comment = (" " + line).find(" #");
    if (comment != std::string::npos) print_wrapped(indent + line.substr(comment), indent + "# ");
    const std::string_view code = trim(std::string_view(line).substr(0, comment));
    if (!code.empty()) print_wrapped(indent + std::string(code), indent + "    ");
  }
}

/// Prints the recipes and how to use them, and then the sweeps and the components.
void print_overview(const Registry& registry) {
  print_wrapped("Built-in recipes. Each one describes a whole training run:\n");
  std::vector<std::string> recipes = names_of_kind(kRecipes, registry);
  std::ranges::stable_partition(recipes, [](const std::string& name) { return name == kFirstRecipe; });
  // After a semicolon, a description goes on to details such as where to put the data.
  for (const std::string& name : recipes)
    print_entry(name, split(description_of(kRecipes, name, registry), ';').front());
  print_wrapped(
      fmt::format("\nTo run one:                   stoker train {0}\n"
                  "To read one:                  stoker list recipe {0}\n"
                  "To see what data each needs:  stoker list recipe\n",
                  kFirstRecipe));
  print_wrapped("Sweeps train many variants of a recipe. Run one with `stoker sweep NAME`.\n");
  print_kind(kSweeps, registry);
  print_wrapped("\nComponents are the parts that a recipe chooses from, as in optimizer=adamw.");
  for (const std::string& kind : registry.kinds()) {
    print_line("");
    print_kind(kind, registry);
  }
  print_wrapped(
      fmt::format("\nTo see a component's options:  stoker list optimizer adamw\n"
                  "To see a recipe's other keys:  stoker list key\n"
                  "To train a first model:        stoker train {}",
                  kFirstRecipe));
}

void print_one(const std::string& kind, const std::string& name, const Registry& registry) {
  const std::vector<std::string> names = names_of_kind(kind, registry);
  if (std::ranges::find(names, name) == names.end())
    throw InputError("there is no {} {}; {}", kind, name, suggest(name, names));
  if (!texts_of(kind).empty()) {
    print_yaml(texts_of(kind).at(name));
    return;
  }
  print_wrapped(fmt::format("{}: {}", name, description_of(kind, name, registry)));
  print_options(registry.find(kind, name)->help());
}

}  // namespace

int ListCommand::run(const Registry& registry) const {
  if (markdown) {
    print_text(recipe_reference(registry));
    return 0;
  }
  if (kind.empty()) {
    print_overview(registry);
    return 0;
  }

  std::vector<std::string> kinds = registry.kinds();
  kinds.insert(kinds.begin(), {kRecipes, kSweeps});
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
