#include "stoker/cli/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "stoker/base/error.h"

namespace stoker::cli {
namespace {

constexpr std::string_view kBannerBorder =
    "--------------------------------------------------------------------------\n";
constexpr std::array kRedundantBanners{"MPI_ABORT was invoked", "\"abort\"", "exited with non-zero status"};

void write_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

Relay::Relay() {
  if (::pipe2(ends_.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe for the job's messages");
}

Relay::~Relay() {
  write_stderr(pending_);
  for (const int end : ends_) ::close(end);
}

fs::path Relay::path() const { return fmt::format("/proc/self/fd/{}", ends_[1]); }

bool Relay::forward() {
  pollfd input{ends_[0], POLLIN, 0};
  std::array<char, 1 << 16> bytes{};
  const ssize_t count = ::poll(&input, 1, /*timeout=*/10) == 1 ? ::read(ends_[0], bytes.data(), bytes.size()) : 0;
  if (count <= 0) return false;
  pending_.append(bytes.data(), static_cast<size_t>(count));
  std::erase(pending_, '\0');  // Open MPI ends some banners with a null byte.
  has_success_mark_ |= std::erase(pending_, kSuccessMark) > 0;

  while (!pending_.empty()) {
    const size_t begin = std::min(pending_.find(kBannerBorder), pending_.size());
    write_stderr(std::string_view(pending_).substr(0, begin));
    pending_.erase(0, begin);
    const size_t end = pending_.find(kBannerBorder, kBannerBorder.size());
    if (end == std::string::npos) break;
    const std::string banner = pending_.substr(0, end + kBannerBorder.size());
    if (std::ranges::none_of(kRedundantBanners,
                             [&](const char* phrase) { return banner.find(phrase) != std::string::npos; }))
      write_stderr(banner);
    pending_.erase(0, banner.size());
  }
  return true;
}

}  // namespace stoker::cli
