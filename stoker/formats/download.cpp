#include "stoker/formats/download.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <limits>
#include <memory>
#include <thread>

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
constexpr int kMostIdleAttempts = 4;
constexpr long kOk = 200;
constexpr long kPartialContent = 206;
constexpr long kNothingLeft = 416;

/// One request.
class Attempt {
 public:
  /// Asks for what `file` lacks, or without one, only for the headers.
  Attempt(const std::string& url, const std::string& token, File* file)
      : file_(file), start_(file == nullptr ? 0 : file->size()), label_(url.substr(url.rfind('/') + 1)) {
    configure(url, token);
    code_ = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    response_.status = status();
  }

  const Response& response() const { return response_; }
  bool is_answered() const { return code_ == CURLE_OK; }

  /// Not for an unknown host or a refused connection, so that a machine without a network fails at once.
  bool is_worth_repeating() const {
    constexpr std::array kPassing{CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT, CURLE_RECV_ERROR,
                                  CURLE_SEND_ERROR,   CURLE_GOT_NOTHING,        CURLE_HTTP2,
                                  CURLE_HTTP2_STREAM, CURLE_SSL_CONNECT_ERROR};
    if (!is_answered()) return std::ranges::count(kPassing, code_) > 0;
    return response_.status == 408 || response_.status == 429 || response_.status >= 500;
  }

  std::string problem() const {
    if (is_answered()) return fmt::format("the server answers with status {}", response_.status);
    return reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(code_);
  }

 private:
  void configure(const std::string& url, const std::string& token) {
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "stoker");
    curl_easy_setopt(curl, CURLOPT_NOBODY, file_ == nullptr ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, curl_off_t{std::max<int64_t>(1, kMaxDataFileBytes - start_)});
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason_.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, this);
    if (start_ > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", start_).c_str());
    if (!token.empty()) {
      curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const std::string file = environment_variable(name); !file.empty())
        curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
    }
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void keep(std::string_view bytes) {
    if (file_ == nullptr || (status() != kOk && status() != kPartialContent)) return;
    // A server may ignore the range.
    if (status() == kOk && std::exchange(start_, 0) > 0) fs::resize_file(file_->path(), 0);
    file_->write(bytes);
  }

  static size_t on_data(char* data, size_t /*one*/, size_t size, Attempt* self) noexcept {
    try {
      self->keep({data, size});
      return size;
    } catch (...) {
      self->failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, Attempt* self) {
    const std::string_view line(data, size);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      self->response_.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return size;
  }

  static int on_progress(Attempt* self, curl_off_t total, curl_off_t done, curl_off_t /*upload_total*/,
                         curl_off_t /*uploaded*/) {
    if (total > 0 && self->bar_.is_due()) {
      const auto bytes = static_cast<double>(self->start_ + total);
      self->bar_.draw(static_cast<double>(self->start_ + done) / bytes, self->label_, format_bytes(bytes));
    }
    return 0;
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  File* file_;
  int64_t start_;
  std::string label_;
  ProgressBar bar_;
  Response response_;
  CURLcode code_ = CURLE_OK;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::exception_ptr failure_;  // Exceptions must not cross libcurl's frames.
};

/// Goes on for as long as attempts get further.
Response persist(const std::string& url, const std::string& token, File* file) {
  int64_t furthest = 0;
  for (int idle = 1;; ++idle) {
    const Attempt attempt(url, token, file);
    if (file != nullptr && file->size() > furthest) {
      furthest = file->size();
      idle = 0;
    }
    if (!attempt.is_worth_repeating() || idle == kMostIdleAttempts) {
      if (!attempt.is_answered()) throw InputError("cannot download {}: {}", url, attempt.problem());
      return attempt.response();
    }
    log::warn("{}: {}; trying again", url, attempt.problem());
    std::this_thread::sleep_for(std::chrono::milliseconds(250 << idle));
  }
}

/// Leaves the file empty if it turns out wrong.
void complete(File& file, const std::string& url, const std::string& sha256, const std::string& token) {
  const bool has_leftover = file.size() > 0;
  const long status = persist(url, token, &file).status;
  if (status != kOk && status != kPartialContent && (status != kNothingLeft || file.size() == 0))
    throw InputError("cannot download {}: the server answers with status {}", url, status);
  const std::string found = sha256.empty() ? "" : sha256_of(file.path());
  if (found == sha256) return;
  fs::resize_file(file.path(), 0);
  if (!has_leftover)
    throw InputError("{} is not the published file: its SHA-256 checksum is {}, not {}", url, found, sha256);
  complete(file, url, sha256, token);
}

}  // namespace

Response fetch_headers(const std::string& url, const std::string& token) { return persist(url, token, nullptr); }

void download(const std::string& url, const std::string& sha256, const fs::path& target, const std::string& token) {
  const fs::path hidden = target.parent_path() / fmt::format(".{}.download", target.filename().string());
  File file = File::append(hidden, kMaxDataFileBytes);
  file.lock(std::numeric_limits<double>::infinity());
  if (fs::exists(target)) {  // Another process was first.
    fs::remove(hidden);
    return;
  }
  const auto size = [&] { return format_bytes(static_cast<double>(file.size())); };
  log::info("downloading {}{}", url, file.size() > 0 ? ", going on after " + size() : "");
  const Stopwatch watch;
  try {
    complete(file, url, sha256, token);
  } catch (const InputError&) {
    if (file.size() == 0) fs::remove(hidden);
    throw;
  }
  file.sync();
  fs::rename(hidden, target);
  log::info("got {} in {}{}", size(), format_seconds(watch.seconds()), sha256.empty() ? "" : "; the checksum is right");
}

}  // namespace stoker
