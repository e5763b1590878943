#pragma once

#include <filesystem>
#include <string>

namespace stoker {

/// Fetches an HTTP or HTTPS address into `target`, showing progress. The file appears only once it is whole
/// and has the given SHA-256; otherwise this throws an `InputError`.
void download(const std::string& url, const std::string& sha256, const std::filesystem::path& target);

}  // namespace stoker
