#include "stoker/formats/download.h"

#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

constexpr long kPatienceSeconds = 30;

struct Transfer {
  File file;
  std::string label;
  ProgressBar bar;
  std::exception_ptr failure;  // Exceptions must not cross libcurl's frames.
};

size_t on_data(char* data, size_t /*one*/, size_t size, Transfer* transfer) noexcept {
  try {
    transfer->file.write({data, size});
    return size;
  } catch (...) {
    transfer->failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

int on_progress(Transfer* transfer, curl_off_t total, curl_off_t done, curl_off_t /*upload_total*/,
                curl_off_t /*uploaded*/) {
  if (total > 0 && transfer->bar.is_due()) {
    const auto bytes = static_cast<double>(total);
    transfer->bar.draw(static_cast<double>(done) / bytes, transfer->label, format_bytes(bytes));
  }
  return 0;
}

void receive(const std::string& url, Transfer& transfer) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "stoker");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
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

  const CURLcode status = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (status != CURLE_OK) {
    throw InputError("cannot download {}: {}", url, reason[0] != '\0' ? reason.data() : curl_easy_strerror(status));
  }
}

}  // namespace

void download(const std::string& url, const std::string& sha256, const fs::path& target) {
  log::info("downloading {}", url);
  const Stopwatch watch;
  Staged staged(target);
  Transfer transfer{File::create(staged.path()), target.filename()};
  receive(url, transfer);
  if (const std::string found = sha256_of(staged.path()); found != sha256) {
    throw InputError("{} is not the published file: its SHA-256 checksum is {}, not {}", url, found, sha256);
  }
  transfer.file.sync();
  staged.publish();
  log::info("got {} in {}; the checksum is right", format_bytes(static_cast<double>(transfer.file.size())),
            format_seconds(watch.seconds()));
}

}  // namespace stoker
