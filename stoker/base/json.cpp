#include "stoker/base/json.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/error.h"

namespace stoker {

bool is_nested_too_deeply(std::string_view text) {
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += static_cast<int>(text[i] == '[' || text[i] == '{') - static_cast<int>(text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kMaxJsonDepth;
}

Json parse_json(std::string_view text) {
  return Json::parse(is_nested_too_deeply(text) ? "" : text, nullptr, /*allow_exceptions=*/false);
}

int64_t whole_number(double number) {
  if (number != std::trunc(number) || std::abs(number) >= 0x1p53)
    throw Json::out_of_range::create(406, fmt::format("{} is a fraction or too large", number), nullptr);
  return static_cast<int64_t>(number);
}

std::vector<int64_t> whole_numbers(const std::vector<double>& numbers) {
  std::vector<int64_t> wholes(numbers.size());
  std::ranges::transform(numbers, wholes.begin(), whole_number);
  return wholes;
}

std::string dump(const Json& value, int indent) {
  std::string text = value.dump(indent, ' ', false, Json::error_handler_t::replace);
  // The library does not escape the control characters U+007F to U+009F, and terminals interpret some of them.
  for (size_t at = 0; (at = text.find('\xc2', at)) != std::string::npos; ++at) {
    if (const auto code = static_cast<uint8_t>(text[at + 1]); code < 0xa0)
      text.replace(at, 2, fmt::format("\\u{:04x}", code));
  }
  for (size_t at = 0; (at = text.find('\x7f', at)) != std::string::npos;) text.replace(at, 1, "\\u007f");
  return text;
}

void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path) {
  const Json version = document.value("format_version", Json());
  if (version.is_number() && version > newest) {
    throw InputError("{} has format version {}, and this Stoker reads up to {}; use a newer one", path.string(),
                     version.dump(), newest);
  }
}

}  // namespace stoker
