// Generates the recipe reference in Markdown, from the same option lists that are used to parse recipes.
#include <regex>

#include "stoker/cli/commands.h"
#include "stoker/recipe/recipe.h"

namespace stoker::cli {
namespace {

std::string escape_markdown(const std::string& text) {
  return std::regex_replace(text, std::regex(R"([|*<])"), R"(\$&)");
}

std::string markdown_table(const std::vector<OptionHelp>& options) {
  if (options.empty()) return "";
  std::string table = "\n| key | default | meaning | takes |\n|---|---|---|---|\n";
  for (const auto& [key, expected, fallback, help] : options) {
    table += fmt::format("| `{}` | {} | {} | {} |\n", key, fallback == "required" ? fallback : "`" + fallback + "`",
                         escape_markdown(help), escape_markdown(expected));
  }
  return table;
}

}  // namespace

std::string recipe_reference(const Registry& registry) {
  std::string page =
      "# Recipe reference\n\nThis is the output of `stoker list --markdown`. [Recipes](recipes.md) has the rules.\n";
  page += "\n## Keys\n" + markdown_table(help_for<Recipe>());
  for (const std::string& kind : registry.kinds()) {
    page += fmt::format("\n## {}\n", kind);
    for (const std::string& name : registry.names(kind)) {
      const auto component = registry.find(kind, name);
      page += fmt::format("\n### {}\n\n{}.\n{}", name, escape_markdown(std::string(component->summary())),
                          markdown_table(component->help()));
    }
  }
  return page;
}

}  // namespace stoker::cli
