#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace stoker {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< Of all redirects too, by lowercase name; the last one counts.
};

/// Writes what an address answers to `target`, whatever its status. `token`, if any, goes to that host alone.
Response fetch(const std::string& url, const std::filesystem::path& target, const std::string& label,
               const std::string& token = "");

/// The same for just the headers.
Response fetch_headers(const std::string& url, const std::string& token = "");

/// Fetches an HTTP or HTTPS address into `target`, showing progress. The file appears only once it is whole
/// and has the given SHA-256; otherwise this throws an `InputError`.
void download(const std::string& url, const std::string& sha256, const std::filesystem::path& target);

}  // namespace stoker
