#include "stoker/formats/tables/json_rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/tables/columns.h"

namespace stoker {
namespace {

/// Returns the file's first `count` characters that are not white space.
std::string first_characters(LineBuffer& lines, size_t count) {
  std::string start;
  for (size_t ahead = 0; start.size() < count && lines.peek(ahead) != nullptr; ++ahead) {
    for (const char c : *lines.peek(ahead)) {
      if (start.size() == count) break;
      if (c != ' ' && c != '\t' && c != '\r') start += c;
    }
  }
  return start;
}

/// Splits a file into rows by counting brackets, so that each row is parsed separately and has a line number.
class JsonRowSplitter {
 public:
  using Visit = std::function<void(const std::string& text, int64_t line)>;

  JsonRowSplitter(LineBuffer& lines, bool is_array) : lines_(lines), is_array_(is_array) {}

  void for_each_row(const Visit& visit) {
    for (; lines_.peek(0) != nullptr; lines_.drop(1)) {
      for (const char c : *lines_.peek(0)) {
        if (depth_ == 0 && !starts_row(c)) continue;
        take(c);
        if (depth_ == 0) visit(std::exchange(text_, {}), first_line_);
      }
      if (is_in_string_ || std::ssize(text_) > kMaxTextBytes) break;
      if (depth_ > 0) text_ += '\n';
    }
    if (depth_ > 0) visit(text_, first_line_);  // The parser says what is missing.
    if (is_in_array_) throw InputError("{} is cut short: its JSON array does not end; get a whole copy", lines_.name());
  }

 private:
  /// Consumes a character between rows, and returns whether it starts the next row.
  bool starts_row(char c) {
    if (is_array_ && c == (is_in_array_ ? ']' : '[')) {
      is_in_array_ = !is_in_array_;
      return false;
    }
    if (c == ' ' || c == '\t' || c == '\r' || c == ',') return false;
    if (c != '{' && c != '[')
      throw InputError("{}: {:?} cannot start a row; each row must be a JSON object, in braces", lines_.place(), c);
    first_line_ = lines_.number();
    return true;
  }

  void take(char c) {
    text_ += c;
    if (std::exchange(is_escaped_, false)) return;
    is_escaped_ = is_in_string_ && c == '\\';
    if (c == '"') is_in_string_ = !is_in_string_;
    if (!is_in_string_) depth_ += static_cast<int>(c == '{' || c == '[') - static_cast<int>(c == '}' || c == ']');
  }

  LineBuffer& lines_;
  bool is_array_;
  std::string text_;
  int64_t first_line_ = 0;
  int64_t depth_ = 0;
  bool is_in_array_ = false;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

Json parse_row(const std::string& text, const std::string& file, int64_t line) {
  if (is_nested_too_deeply(text))
    throw InputError("{}:{}: this row is nested more than {} levels deep; check its brackets", file, line,
                     kMaxJsonDepth);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{}:{}: the row that starts here is not valid JSON ({:.200}); correct it", file, line,
                     reason.substr(reason.find(": ") + 2));
  }
}

const Json& find_value(const Json& record, const std::string& column, size_t requested, const std::string& place) {
  if (const auto exact = record.find(column); exact != record.end()) return *exact;
  std::vector<std::string> names;
  std::vector<const Json*> values;
  for (const auto& [key, value] : record.items()) {
    if (!value.is_object()) {
      names.push_back(record.is_array() ? std::to_string(names.size() + 1) : key);
      values.push_back(&value);
      continue;
    }
    for (const auto& [inner_key, inner] : value.items()) {
      names.push_back(inner_key == column ? inner_key : fmt::format("{}.{}", key, inner_key));
      values.push_back(&inner);
    }
  }
  if (record.is_object() && numbered_column(column) && names.size() > requested) {
    throw MissingColumn("{}: the columns of this table have names, so give those instead of numbers; choose from {}",
                        place, list_some(names));
  }
  return *values[find_column(names, column, place)];
}

}  // namespace

bool starts_as_json(LineBuffer& lines) {
  const std::string start = first_characters(lines, 2);
  return std::ranges::count(std::array{"{\"", "{}", "{'", "[{", "[[", "[]", "[\""}, start) > 0;
}

void read_json_rows(LineBuffer& lines, const TableRequest& request, const RowVisitor& visit) {
  const std::string start = first_characters(lines, 2);
  // Objects may list their keys in any order, so column numbers are resolved to names using the first row.
  TableRequest named = request;
  bool is_first = true;
  JsonRowSplitter(lines, /*is_array=*/start.front() == '[' && start.back() != '"')
      .for_each_row([&](const std::string& text, int64_t line) {
        const Json record = parse_row(text, lines.name(), line);
        if (std::exchange(is_first, false) && record.is_object() && record.size() == request.columns.size()) {
          for (std::string& column : named.columns) {
            const std::optional<size_t> index = numbered_column(column);
            if (index && *index < record.size() && !record.contains(column))
              column = std::next(record.begin(), static_cast<ptrdiff_t>(*index)).key();
          }
        }
        visit(row_of_record(record, named, lines.name(), line));
      });
}

TableRow row_of_record(const Json& record, const TableRequest& request, const std::string& file, int64_t line) {
  const std::string place = fmt::format("{}:{}", file, line);
  TableRow row{.line = line, .width = record.size()};
  for (const std::string& column : request.columns) {
    const Json& value = find_value(record, column, request.columns.size(), place);
    const bool may_be_list = row.cells.size() + request.list_columns >= request.columns.size();
    if (value.is_object() || (value.is_array() && !may_be_list)) {
      throw InputError(
          "{}: {} must be text or a number, but is an {}; give each row one value (in pandas, write JSON with "
          "orient=\"records\")",
          place, column, value.type_name());
    }
    std::string& cell = row.cells.emplace_back();
    if (!value.is_null()) cell = value.is_string() ? value.get<std::string>() : dump(value);
    if (!is_utf8(cell))
      throw InputError("{}: {} holds bytes that are not UTF-8 text; choose another column", place, column);
  }
  if (!request.keeps_all_columns) return row;
  for (const auto& [key, value] : record.items())
    row.all[record.is_array() ? std::to_string(row.all.size() + 1) : key] = value;
  return row;
}

}  // namespace stoker
