#include "stoker/formats/tables/lists.h"

#include <algorithm>

#include "stoker/base/json.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

/// Takes a quoted string from the start of `rest`. A backslash makes the next character part of the string.
std::optional<std::string> take_quoted(std::string_view& rest) {
  std::string item;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == rest.front()) {
      rest.remove_prefix(at + 1);
      return item;
    }
    if (rest[at] == '\\' && at + 1 < rest.size()) ++at;
    item += rest[at];
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<std::string>> parse_list(std::string_view cell) {
  cell = trim(cell);
  const auto is_between = [&](char opening, char closing) {
    return cell.starts_with(opening) && cell.ends_with(closing);
  };
  if (cell == "set()") return std::vector<std::string>();
  // "(none)" is a name, but Python's tuples have a comma unless they are empty.
  const bool is_tuple = is_between('(', ')') && (cell.size() == 2 || cell.find(',') != std::string_view::npos);
  if (!is_between('[', ']') && !is_between('{', '}') && !is_tuple) return std::nullopt;
  std::vector<std::string> items;
  if (const Json list = parse_json(cell); list.is_array()) {
    for (const Json& item : list) items.push_back(item.is_string() ? item.get<std::string>() : dump(item));
    return items;
  }
  std::string_view rest = cell.substr(1, cell.size() - 2);
  const bool has_only_numbers = rest.find_first_not_of("0123456789. \n") == std::string_view::npos;
  while (rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(", \n"))), !rest.empty()) {
    if (rest.front() == '\'' || rest.front() == '"') {
      const std::optional<std::string> item = take_quoted(rest);
      if (!item) return std::nullopt;
      items.push_back(*item);
    } else {
      const size_t end = std::min(rest.size(), rest.find_first_of(has_only_numbers ? " \n" : ","));
      items.emplace_back(trim(rest.substr(0, end)));
      rest.remove_prefix(end);
    }
  }
  return items;
}

}  // namespace stoker
