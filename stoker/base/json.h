#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace stoker {

/// Keeps keys in the order written, so that our files read well.
using Json = nlohmann::ordered_json;

/// Like `Json::dump`, but bytes that are not UTF-8, as in a file's name, become U+FFFD instead of an error.
std::string dump(const Json& value, int indent = -1);

/// Refuses a `format_version` from a later release. `path` is the file that holds `document`.
void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path);

}  // namespace stoker
