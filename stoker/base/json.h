#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Keeps keys in the order written, so that our files read well.
using Json = nlohmann::ordered_json;

/// Copying or printing a value takes a call for each level, so a text with more than these must not become one.
inline constexpr int kMaxJsonDepth = 100;
bool is_nested_too_deeply(std::string_view text);

/// For text from outside. If it is not JSON, or nested too deeply, the result `is_discarded`.
Json parse_json(std::string_view text);

/// For a number from outside, which `get<int64_t>` would round, or turn into anything if it is huge. This throws a
/// `Json::exception` instead.
int64_t whole_number(double number);
std::vector<int64_t> whole_numbers(const std::vector<double>& numbers);

/// Like `Json::dump`, but bytes that are not UTF-8, as in a file's name, become U+FFFD instead of an error.
std::string dump(const Json& value, int indent = -1);

/// Refuses a `format_version` from a later release. `path` is the file that holds `document`.
void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path);

}  // namespace stoker
