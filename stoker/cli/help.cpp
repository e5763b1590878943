#include "stoker/cli/help.h"

#include <fmt/format.h>

#include <algorithm>

#include "stoker/base/text.h"
#include "stoker/base/wrap.h"

namespace stoker::cli {
namespace {

constexpr int kHelpColumns = 80;

std::string format_help_section(const char* heading, const std::vector<HelpPage::Entry>& entries, size_t name_width,
                                int columns) {
  if (entries.empty()) return "";
  std::string text = fmt::format("\n{}:\n", heading);
  for (const auto& [name, description] : entries)
    text +=
        wrap(fmt::format("  {:<{}}  {}\n", name, name_width, description), columns, std::string(name_width + 4, ' '));
  return text;
}

std::string format_examples(const std::string& examples, const std::string& program, int columns) {
  std::string text = "\nExamples:\n";
  for (const std::string& line : split(trim(examples), '\n')) {
    text += line.starts_with("stoker ") ? fmt::format("    {}{}\n", program, line.substr(line.find(' ')))
                                        : wrap(fmt::format("  {}\n", line), columns, "  ");
  }
  return text;
}

}  // namespace

std::string HelpPage::format(int terminal_columns) const {
  const int columns = terminal_columns > 0 ? std::min(terminal_columns, kHelpColumns) : kHelpColumns;
  size_t name_width = 0;
  for (const auto* section : {&commands, &arguments, &options}) {
    for (const Entry& entry : *section) name_width = std::max(name_width, entry.name.size());
  }
  return fmt::format("{}\n\n{}\n{}{}{}{}", wrap(description, columns, ""), wrap("Usage: " + usage, columns),
                     format_help_section("Commands", commands, name_width, columns),
                     format_help_section("Arguments", arguments, name_width, columns),
                     format_help_section("Options", options, name_width, columns),
                     format_examples(examples, program, columns));
}

std::string suggest_name(const std::string& typed, const std::vector<std::string>& names) {
  const auto without_dashes = [](const std::string& name) {
    return name.substr(std::min(name.find_first_not_of('-'), name.size()));
  };
  const std::string stem = without_dashes(typed);
  std::vector<std::string> similar;
  for (const std::string& name : names) {
    const std::string other = without_dashes(name);
    if (stem.size() >= 2 && (other.starts_with(stem) || stem.starts_with(other))) similar.push_back(name);
  }
  return similar.size() == 1 ? fmt::format("did you mean {}?", similar.front()) : suggest(typed, names);
}

}  // namespace stoker::cli
