// The recipe reference as Markdown, from the lists that parse recipes.
#include <regex>

#include "stoker/cli/commands.h"
#include "stoker/trainer/recipe.h"

namespace stoker::cli {
namespace {

std::string escaped(const std::string& text) { return std::regex_replace(text, std::regex(R"([|*<])"), R"(\$&)"); }

std::string table_of(const std::vector<OptionHelp>& options) {
  if (options.empty()) return "";
  std::string table = "\n| key | default | meaning | takes |\n|---|---|---|---|\n";
  for (const auto& [key, expected, fallback, help] : options) {
    table += fmt::format("| `{}` | {} | {} | {} |\n", key, fallback == "required" ? fallback : "`" + fallback + "`",
                         escaped(help), escaped(expected));
  }
  return table;
}

}  // namespace

std::string recipe_reference(const Registry& registry) {
  std::string page =
      "# Recipe reference\n\nThis is the output of `stoker list --markdown`. [Recipes](recipes.md) has the rules.\n";
  page += "\n## Keys\n" + table_of(help_for<Recipe>());
  for (const std::string& kind : registry.kinds()) {
    page += fmt::format("\n## {}\n", kind);
    for (const std::string& name : registry.names(kind)) {
      const auto component = registry.find(kind, name);
      page += fmt::format("\n### {}\n\n{}.\n{}", name, escaped(std::string(component->summary())),
                          table_of(component->help()));
    }
  }
  return page;
}

}  // namespace stoker::cli
