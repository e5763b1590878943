#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Reads a finite decimal number such as `0.001`, `1e-3`, `+2` or `1_000`, whatever the locale.
std::optional<double> parse_number(std::string_view text);

/// Converts the ASCII letters of the text to lower case.
std::string lowercase(std::string_view text);
/// Removes spaces, tabs and line breaks from both ends of the text.
std::string_view trim(std::string_view text);
/// Splits the text at every separator. Empty parts are kept, so the result always has at least one part.
std::vector<std::string> split(std::string_view text, char separator);

/// Returns whether the whole of `name` matches a shell pattern with `*`, `?` and `[...]`.
bool matches(const std::string& pattern, const std::string& name);

/// Quotes `word`, if necessary, so that a shell reads it as one argument.
std::string shell_quote(const std::string& word);

/// Returns the end of an error message: "did you mean X?" if a choice is close to `word`, or else a list of choices.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

/// Lists at most `most` of the items, as in "a, b, c and 7 more".
std::string list_some(const std::vector<std::string>& items, size_t most = 8);

/// Formats a count with thousands separators, as in "1,234,567".
std::string format_count(int64_t count);
/// Formats a size in decimal units, as in "26.4 MB".
std::string format_bytes(double bytes);
/// Formats a duration, as in "4.2 s", "3 min 05 s" or "2 h 10 min".
std::string format_seconds(double seconds);

}  // namespace stoker
