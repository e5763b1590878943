#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "stoker/formats/archive.h"

/// These functions fetch over HTTP and HTTPS. They retry a few times if the connection breaks or the server is busy. A
/// token is sent only to the URL's own host, not to one that it redirects to. A failure throws an `InputError`.
namespace stoker {

struct Response {
  long status = 0;
  /// The headers by lowercase name, including those of redirects. The last value of a name wins.
  std::map<std::string, std::string> headers;
};

/// Sends a HEAD request and returns the response, even if its status is an error such as 404.
Response fetch_headers(const std::string& url, const std::string& token = "");

/// Downloads a URL whose contents never change to `target`, and shows progress. The file appears only when it is
/// complete and matches `sha256`, if that is not empty. Until then it has a hidden name, and the next call resumes it.
void download(const std::string& url, const std::string& sha256, const std::filesystem::path& target,
              const std::string& token = "", int64_t most_bytes = kMaxDataFileBytes);

}  // namespace stoker
