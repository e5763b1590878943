#include "stoker/formats/download.h"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

constexpr long kPatienceSeconds = 30;

struct Transfer {
  std::optional<File> file;  // Without one, only the headers are asked for.
  std::string label;
  ProgressBar bar;
  Response response;
  std::exception_ptr failure;  // Exceptions must not cross libcurl's frames.
};

size_t on_data(char* data, size_t /*one*/, size_t size, Transfer* transfer) noexcept {
  try {
    if (transfer->file) transfer->file->write({data, size});
    return size;
  } catch (...) {
    transfer->failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

size_t on_header(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos)
    transfer->response.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
  return size;
}

int on_progress(Transfer* transfer, curl_off_t total, curl_off_t done, curl_off_t /*upload_total*/,
                curl_off_t /*uploaded*/) {
  if (total > 0 && transfer->bar.is_due()) {
    const auto bytes = static_cast<double>(total);
    transfer->bar.draw(static_cast<double>(done) / bytes, transfer->label, format_bytes(bytes));
  }
  return 0;
}

Response perform(const std::string& url, const std::string& token, Transfer& transfer) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "stoker");
  curl_easy_setopt(curl, CURLOPT_NOBODY, transfer.file ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, curl_off_t{kMaxDataFileBytes});
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const std::string file = environment_variable(name); !file.empty())
      curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  }

  const CURLcode status = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (status != CURLE_OK) {
    throw InputError("cannot download {}: {}", url, reason[0] != '\0' ? reason.data() : curl_easy_strerror(status));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  if (transfer.file) transfer.file->sync();
  return transfer.response;
}

}  // namespace

Response fetch(const std::string& url, const fs::path& target, const std::string& label, const std::string& token) {
  Transfer transfer{File::create(target), label};
  return perform(url, token, transfer);
}

Response fetch_headers(const std::string& url, const std::string& token) {
  Transfer transfer;
  return perform(url, token, transfer);
}

void download(const std::string& url, const std::string& sha256, const fs::path& target) {
  log::info("downloading {}", url);
  const Stopwatch watch;
  Staged staged(target);
  if (const long status = fetch(url, staged.path(), target.filename()).status; status != 200)
    throw InputError("cannot download {}: the server answers with status {}", url, status);
  if (const std::string found = sha256_of(staged.path()); found != sha256) {
    throw InputError("{} is not the published file: its SHA-256 checksum is {}, not {}", url, found, sha256);
  }
  staged.publish();
  log::info("got {} in {}; the checksum is right", format_bytes(static_cast<double>(fs::file_size(target))),
            format_seconds(watch.seconds()));
}

}  // namespace stoker
