#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// Reads a finite decimal number such as `0.001`, `1e-3`, `+2` or `1_000`, whatever the locale.
std::optional<double> parse_number(std::string_view text);

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

/// Whether the whole of `name` fits a shell pattern with `*`, `?` and `[...]`.
bool matches(const std::string& pattern, const std::string& name);

/// As one word of a shell command.
std::string shell_quote(const std::string& word);

/// The end of an error message: "did you mean X?" if a choice is close to `word`, else all choices.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

/// "a, b, c and 7 more", with at most `most` of the items.
std::string list_some(const std::vector<std::string>& items, size_t most = 8);

/// "1,234,567".
std::string format_count(int64_t count);
/// "26.4 MB".
std::string format_bytes(double bytes);
/// "4.2 s", "3 min 05 s" or "2 h 10 min".
std::string format_seconds(double seconds);

}  // namespace stoker
