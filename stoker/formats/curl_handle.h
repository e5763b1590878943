#pragma once

#include <curl/curl.h>

#include <memory>

namespace stoker {

using CurlHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

/// Returns a libcurl handle that speaks only HTTP and HTTPS, and trusts the machine's certificate authorities.
CurlHandle make_curl_handle();

}  // namespace stoker
