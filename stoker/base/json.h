#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Stoker's JSON type. It keeps keys in insertion order, so that the files we write are easy to read.
using Json = nlohmann::ordered_json;

/// The deepest nesting that is accepted. Copying or printing a value recurses once for each level, so deeper text must
/// not be parsed into one.
inline constexpr int kMaxJsonDepth = 100;
/// Whether JSON text is nested more than `kMaxJsonDepth` levels deep.
bool is_nested_too_deeply(std::string_view text);

/// Parses untrusted text. If the text is not JSON or is nested too deeply, the result's `is_discarded()` is true.
Json parse_json(std::string_view text);

/// Converts an untrusted number to an integer, and throws a `Json::exception` if it is a fraction or too large.
/// `get<int64_t>` would truncate a fraction, and give an arbitrary result for a huge number.
int64_t whole_number(double number);
std::vector<int64_t> whole_numbers(const std::vector<double>& numbers);

/// Serialises a value like `Json::dump`, but bytes that are not UTF-8, as in a file name, become U+FFFD instead of
/// causing an error.
std::string dump(const Json& value, int indent = -1);

/// Throws if the `format_version` of `document` is above `newest`, which means that a later release wrote it. `path` is
/// the file that holds `document`.
void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path);

}  // namespace stoker
