#include "stoker/formats/curl_handle.h"

#include "stoker/base/files.h"
#include "stoker/base/process.h"

namespace stoker {
namespace {

/// Returns the file with the certificate authorities to trust, or an empty string if the machine has none.
std::string certificate_file(CURL* curl) {
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string file = environment_variable(name); !file.empty()) return file;
  }
  // The file that libcurl was built for is missing if libcurl came with a wheel. The others are the places of Debian,
  // Red Hat, SUSE and Alpine.
  const char* built_in = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
  for (const char* file : {built_in, "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    std::error_code unreadable;
    if (file != nullptr && fs::is_regular_file(file, unreadable)) return file;
  }
  return "";
}

void choose_certificates(CURL* curl) {
  const std::string file = certificate_file(curl);
  for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO})
    curl_easy_setopt(curl, option, file.empty() ? nullptr : file.c_str());
  if (const std::string folder = environment_variable("SSL_CERT_DIR"); !folder.empty()) {
    for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH})
      curl_easy_setopt(curl, option, folder.c_str());
  }
}

}  // namespace

CurlHandle make_curl_handle() {
  CurlHandle handle(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(handle.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle.get(), CURLOPT_USERAGENT, "stoker");
  choose_certificates(handle.get());
  return handle;
}

}  // namespace stoker
