#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// These functions treat UTF-8 text as Python treats a string: as a sequence of code points.
namespace stoker::jinja {

/// Returns the code point at byte `at`, and moves `at` past it. A malformed sequence gives U+FFFD.
char32_t next_code_point(std::string_view text, size_t& at);
size_t count_code_points(std::string_view text);
std::string to_utf8(char32_t code_point);

/// Whether Python's `str.isspace` is true of the code point.
bool is_white_space(char32_t code_point);
/// Returns the first offset, from `at` on, that does not hold white space.
size_t skip_white_space(std::string_view text, size_t at);
/// Returns the size of the text without the white space at its end.
size_t size_without_trailing_space(std::string_view text);

/// Works like `std::string_view::find`, but takes linear time on any input.
size_t find_substring(std::string_view text, std::string_view part, size_t from = 0);

std::string to_upper_case(std::string_view text);
std::string to_lower_case(std::string_view text);
std::string to_title_case(std::string_view text);

}  // namespace stoker::jinja
