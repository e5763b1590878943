#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "stoker/formats/archive.h"

/// HTTP and HTTPS. A broken connection or a busy server is tried again a few times. A token goes to the address's own
/// host alone. A failure is an `InputError`.
namespace stoker {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< Of all redirects too, by lowercase name; the last one counts.
};

/// Whatever its status.
Response fetch_headers(const std::string& url, const std::string& token = "");

/// Fetches an address whose contents never change into `target`, showing progress. The file appears only once it is
/// whole and has the given SHA-256, if any. Until then it is hidden, and the next call goes on from where it ends.
void download(const std::string& url, const std::string& sha256, const std::filesystem::path& target,
              const std::string& token = "", int64_t most_bytes = kMaxDataFileBytes);

}  // namespace stoker
