#include "stoker/formats/tables/columns.h"

#include <algorithm>

#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/tables/table.h"

namespace stoker {

std::optional<size_t> numbered_column(const std::string& column) {
  const bool is_number = !column.empty() && column.size() < 7 && column.front() != '0' &&
                         column.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? std::optional(std::stoul(column) - 1) : std::nullopt;
}

size_t find_column(const std::vector<std::string>& names, const std::string& column, const std::string& place) {
  const auto exact = [](std::string_view name) { return std::string(trim(name)); };
  for (const auto spelling : {+exact, fold_case}) {
    const std::string wanted = spelling(column);
    const auto count = std::ranges::count(names, wanted, spelling);
    if (count > 1) throw InputError("{}: two columns are named {}; rename one", place, column);
    if (count == 1) return static_cast<size_t>(std::ranges::find(names, wanted, spelling) - names.begin());
  }
  if (const auto index = numbered_column(column); index && *index < names.size()) return *index;
  std::vector<std::string> shown;
  shown.reserve(names.size());
  for (const std::string& name : names) shown.push_back(fmt::format("{:.60}", trim(name)));
  throw MissingColumn("{}: there is no column {}; {}{}", place, column, suggest(column, shown),
                      numbered_column(column) ? "" : " (in a file without a heading, give the column's number from 1)");
}

}  // namespace stoker
