#include "stoker/formats/download.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <thread>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/progress_bar.h"
#include "stoker/base/text.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/curl_handle.h"

namespace stoker {
namespace {

constexpr long kTimeoutSeconds = 30;
constexpr int kMaxAttemptsWithoutProgress = 4;
constexpr long kHttpOk = 200;
constexpr long kHttpPartialContent = 206;
constexpr long kHttpRangeNotSatisfiable = 416;

constexpr long kHttpTooManyRequests = 429;
/// The download fails if a server asks for a longer pause than this.
constexpr double kMaxPauseSeconds = 600;

struct HttpRequest {
  std::string url;
  std::string token;
  int64_t most_bytes = kMaxDataFileBytes;
};

/// Returns the seconds that a busy server asks us to wait, if it says. The Hugging Face hub's header looks like
/// `RateLimit: "resolvers";r=0;t=55`.
std::optional<double> requested_pause(const Response& response) {
  if (const auto after = response.headers.find("retry-after"); after != response.headers.end()) {
    if (const std::optional<double> seconds = parse_number(after->second)) return seconds;
    if (const time_t date = curl_getdate(after->second.c_str(), nullptr); date > 0)
      return std::difftime(date, std::time(nullptr));
  }
  const auto limit = response.headers.find("ratelimit");
  if (limit == response.headers.end() || response.status != kHttpTooManyRequests) return std::nullopt;
  for (const std::string& part : split(limit->second, ';')) {
    if (trim(part).starts_with("t=")) return parse_number(trim(part).substr(2));
  }
  return std::nullopt;
}

/// One HTTP request, which the constructor performs.
class HttpAttempt {
 public:
  /// Requests the bytes that `file` does not have yet. If `file` is null, it requests only the headers.
  HttpAttempt(const HttpRequest& request, File* file)
      : file_(file),
        start_(file == nullptr ? 0 : file->size()),
        label_(request.url.substr(request.url.rfind('/') + 1)) {
    configure(request);
    code_ = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    response_.status = status();
  }

  const Response& response() const { return response_; }
  bool has_response() const { return code_ == CURLE_OK; }

  /// An unknown host or a refused connection is not retried, so that a machine without a network fails at once.
  bool is_retryable() const {
    constexpr std::array kTransientErrors{CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT, CURLE_RECV_ERROR,
                                          CURLE_SEND_ERROR,   CURLE_GOT_NOTHING,        CURLE_HTTP2,
                                          CURLE_HTTP2_STREAM, CURLE_SSL_CONNECT_ERROR};
    if (!has_response()) return std::ranges::count(kTransientErrors, code_) > 0;
    return response_.status == 408 || response_.status == kHttpTooManyRequests || response_.status >= 500;
  }

  std::string problem() const {
    if (has_response()) return fmt::format("the server answers with status {}", response_.status);
    std::string reason = reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(code_);
    if (code_ == CURLE_PEER_FAILED_VERIFICATION)
      reason += "; install your system's ca-certificates package, or set SSL_CERT_FILE to the authorities to trust";
    return reason;
  }

 private:
  void configure(const HttpRequest& request) {
    const auto& [url, token, most_bytes] = request;
    CURL* curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_NOBODY, file_ == nullptr ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kTimeoutSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kTimeoutSeconds);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, curl_off_t{std::max<int64_t>(1, most_bytes - start_)});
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
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void write_body(std::string_view bytes) {
    if (file_ == nullptr || (status() != kHttpOk && status() != kHttpPartialContent)) return;
    // A server may ignore the range.
    if (status() == kHttpOk && std::exchange(start_, 0) > 0) fs::resize_file(file_->path(), 0);
    file_->write(bytes);
  }

  static size_t on_data(char* data, size_t /*one*/, size_t size, HttpAttempt* self) noexcept {
    try {
      self->write_body({data, size});
      return size;
    } catch (...) {
      self->failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, HttpAttempt* self) {
    const std::string_view line(data, size);
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      self->response_.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return size;
  }

  static int on_progress(HttpAttempt* self, curl_off_t total, curl_off_t done, curl_off_t /*upload_total*/,
                         curl_off_t /*uploaded*/) {
    if (total > 0 && self->bar_.is_due()) {
      const auto bytes = static_cast<double>(self->start_ + total);
      self->bar_.draw(static_cast<double>(self->start_ + done) / bytes, self->label_, format_bytes(bytes));
    }
    return 0;
  }

  CurlHandle curl_ = make_curl_handle();
  File* file_;
  int64_t start_;
  std::string label_;
  ProgressBar bar_;
  Response response_;
  CURLcode code_ = CURLE_OK;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::exception_ptr failure_;  // Exceptions must not cross libcurl's frames.
};

/// Repeats the request after transient failures. An attempt that makes progress resets the count of retries.
Response request_with_retries(const HttpRequest& request, File* file) {
  const std::string& url = request.url;
  int64_t furthest = 0;
  for (int idle = 1;; ++idle) {
    const HttpAttempt attempt(request, file);
    if (file != nullptr && file->size() > furthest) {
      furthest = file->size();
      idle = 0;
    }
    const double pause = std::max(requested_pause(attempt.response()).value_or(0), 0.25 * (1 << idle));
    if (!attempt.is_retryable() || idle == kMaxAttemptsWithoutProgress || pause > kMaxPauseSeconds) {
      if (!attempt.has_response()) throw InputError("cannot download {}: {}", url, attempt.problem());
      if (attempt.response().status == kHttpTooManyRequests)
        throw InputError("cannot download {}: the server limits the rate of requests (status 429); try again later",
                         url);
      return attempt.response();
    }
    log::warn("{}: {}; trying again in {}", url, attempt.problem(), format_seconds(pause));
    std::this_thread::sleep_for(std::chrono::duration<double>(pause));
  }
}

/// Downloads the rest of `file` and verifies it. The file is truncated to 0 bytes if its checksum is wrong.
void download_and_verify(File& file, const HttpRequest& request, const std::string& sha256) {
  const std::string& url = request.url;
  const bool is_resumed = file.size() > 0;
  const long status = request_with_retries(request, &file).status;
  if (status != kHttpOk && status != kHttpPartialContent && (status != kHttpRangeNotSatisfiable || file.size() == 0))
    throw InputError("cannot download {}: the server answers with status {}", url, status);
  const std::string found = sha256.empty() ? "" : sha256_of(file.path());
  if (found == sha256) return;
  fs::resize_file(file.path(), 0);
  if (!is_resumed)
    throw InputError("{} is not the published file: its SHA-256 checksum is {}, not {}", url, found, sha256);
  download_and_verify(file, request, sha256);
}

}  // namespace

Response fetch_headers(const std::string& url, const std::string& token) {
  return request_with_retries({url, token}, nullptr);
}

void download(const std::string& url, const std::string& sha256, const fs::path& target, const std::string& token,
              int64_t most_bytes) {
  const fs::path hidden = target.parent_path() / fmt::format(".{}.download", target.filename().string());
  File file = File::append(hidden, most_bytes);
  file.lock(std::numeric_limits<double>::infinity());
  if (fs::exists(target)) {  // Another process downloaded it while we waited for the lock.
    fs::remove(hidden);
    return;
  }
  const auto size = [&] { return format_bytes(static_cast<double>(file.size())); };
  log::info("downloading {}{}", url, file.size() > 0 ? ", going on after " + size() : "");
  const Stopwatch watch;
  try {
    download_and_verify(file, {url, token, most_bytes}, sha256);
  } catch (const InputError&) {
    if (file.size() == 0) fs::remove(hidden);
    throw;
  }
  file.sync();
  fs::rename(hidden, target);
  log::info("got {} in {}{}", size(), format_seconds(watch.seconds()), sha256.empty() ? "" : "; the checksum is right");
}

}  // namespace stoker
