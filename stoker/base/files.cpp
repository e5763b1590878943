#include "stoker/base/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/process.h"
#include "stoker/base/stopwatch.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

// These extensions mark what `Staged::recover` may delete.
constexpr std::string_view kPartial = ".stoker-partial";
constexpr std::string_view kReplaced = ".stoker-replaced";

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_write(const fs::path& path) {
  const bool full = errno == ENOSPC || errno == EDQUOT;
  throw Error("cannot write {}: {}{}", path.string(), last_error(),
              full ? "; free some space and run the same command again" : "");
}

int open_for_writing(const fs::path& path, int flags) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) fail_to_write(path);
  return descriptor;
}

fs::path hidden_sibling(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / fmt::format(".{}{}", path.filename().string(), suffix);
}

/// Makes renames in `folder` durable, where the file system can.
void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

/// Removes a file, or a folder with all that is in it, as far as possible. This avoids `fs::remove_all`, because the
/// PyTorch 2.11 wheel exports a copy of that function which crashes.
void remove_tree(const fs::path& path) {
  const auto remove_one = [](const char* name, const struct stat* /*status*/, int /*type*/, FTW* /*place*/) {
    std::remove(name);
    return 0;
  };
  ::nftw(path.c_str(), remove_one, /*nopenfd=*/16, FTW_DEPTH | FTW_PHYS);
}

bool exchange_paths(const fs::path& a, const fs::path& b) {
  constexpr unsigned kRenameExchange = 2;
  return ::syscall(SYS_renameat2, AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), kRenameExchange) == 0;
}

/// Asks for huge pages, because the page faults of small pages take longer than reading a cached file into them.
void ask_for_huge_pages(void* memory, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, memory, size) != nullptr) ::madvise(memory, size, MADV_HUGEPAGE);
}

}  // namespace

File File::open(const fs::path& path) {
  if (fs::is_directory(path)) throw InputError("{} is a folder, where a file is needed", path.string());
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw InputError("cannot read {}: {}", path.string(), last_error());
  return {path, descriptor};
}

File File::create(const fs::path& path) { return {path, open_for_writing(path, O_TRUNC)}; }

File File::append(const fs::path& path, int64_t keep) {
  File file(path, open_for_writing(path, O_APPEND));
  if (file.size() > keep && ::ftruncate(file.descriptor_, keep) != 0) fail_to_write(path);
  return file;
}

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) throw Error("cannot examine {}: {}", path_.string(), last_error());
  return status.st_size;
}

bool File::is_still_at_path() const {
  struct stat opened{};
  struct stat named{};
  return ::fstat(descriptor_, &opened) == 0 && ::stat(path_.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

void File::read(int64_t offset, std::span<char> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count = ::pread(descriptor_, buffer.data(), buffer.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw InputError("cannot read {}: {}", path_.string(), last_error());
    if (count == 0) throw InputError("{} is cut short at byte {}; get a whole copy", path_.string(), offset);
    buffer = buffer.subspan(static_cast<size_t>(count));
    offset += count;
  }
}

std::string File::read_up_to(int64_t offset, int64_t count) const {
  std::string bytes(static_cast<size_t>(std::clamp<int64_t>(size() - offset, 0, count)), '\0');
  read(offset, bytes);
  return bytes;
}

void File::stream(const std::function<void(std::string_view)>& consume) const {
  constexpr int64_t kChunkBytes = 1 << 18;
  const int64_t total = size();
  std::string chunk;
  for (int64_t offset = 0; offset < total; offset += kChunkBytes) {
    chunk.resize(static_cast<size_t>(std::min(kChunkBytes, total - offset)));
    read(offset, chunk);
    consume(chunk);
  }
}

void File::write(std::string_view bytes) {  // NOLINT(readability-make-member-function-const): changes the file.
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write(path_);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) fail_to_write(path_);
}

bool File::lock(double seconds) const {
  // Some cluster file systems have no locks at all; that should not stop a run.
  for (const Stopwatch waited; ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    if (waited.seconds() >= seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

std::string read_file(const fs::path& path, int64_t limit) {
  const File file = File::open(path);
  const int64_t size = file.size();
  if (size > limit) {
    throw InputError("{} has {}, and the limit for such a file is {}; check that it is the right file", path.string(),
                     format_bytes(static_cast<double>(size)), format_bytes(static_cast<double>(limit)));
  }
  std::string bytes;
  bytes.reserve(static_cast<size_t>(size));
  ask_for_huge_pages(bytes.data(), bytes.capacity());
  bytes.resize(static_cast<size_t>(size));
  file.read(0, bytes);
  return bytes;
}

Staged::Staged(fs::path target)
    : target_(std::move(target)),
      path_(hidden_sibling(target_, fmt::format(".{:08x}{}", std::random_device()(), kPartial))) {}

Staged::~Staged() { remove_tree(path_); }

void Staged::publish() {
  if (fs::is_directory(path_)) sync_folder(path_);
  if (!fs::is_directory(target_)) {
    fs::rename(path_, target_);
  } else if (!exchange_paths(path_, target_)) {
    // The file system cannot swap two folders atomically. If we are killed between these renames, `recover` repairs it.
    const fs::path replaced = hidden_sibling(target_, kReplaced);
    fs::rename(target_, replaced);
    fs::rename(path_, target_);
    fs::rename(replaced, path_);
  }
  sync_folder(target_.parent_path());
}

void Staged::recover(const fs::path& folder) {
  if (!fs::is_directory(folder)) return;
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    if (!path.filename().string().starts_with('.')) continue;
    const fs::path target = folder / path.stem().string().substr(1);
    if (path.extension() == kReplaced && !fs::exists(target)) {
      fs::rename(path, target);
    } else if (path.extension() == kReplaced || path.extension() == kPartial) {
      remove_tree(path);
    }
  }
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  Staged staged(path);
  File file = File::create(staged.path());
  file.write(bytes);
  file.sync();
  staged.publish();
}

void remove_atomically(const fs::path& path) {
  const Staged to_remove(path);
  fs::rename(path, to_remove.path());
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error) return;
  if (error == std::errc::no_space_on_device) throw Error("cannot create {}: {}", path.string(), error.message());
  throw InputError("cannot create the folder {}: {}; choose another place", path.string(), error.message());
}

fs::path nearest_existing(const fs::path& path) {
  fs::path existing = resolve_path(path.string());
  std::error_code unreadable;
  while (!fs::exists(existing, unreadable)) existing = existing.parent_path();
  return existing;
}

void remove_empty_folders(const fs::path& folder, const fs::path& existing) {
  std::error_code not_empty;
  fs::path path = fs::weakly_canonical(folder, not_empty);
  while (path != existing && fs::remove(path, not_empty)) path = path.parent_path();
}

fs::path unused_path(const fs::path& path) {
  fs::path candidate = path;
  for (int number = 2; fs::exists(candidate); ++number) candidate = fmt::format("{}-{}", path.string(), number);
  return candidate;
}

bool is_plain_relative_path(const fs::path& name) {
  return name.is_relative() &&
         std::ranges::none_of(name, [](const fs::path& part) { return part == "." || part == ".."; });
}

fs::path expand_home(std::string_view text) {
  if (text != "~" && !text.starts_with("~/")) return text;
  return environment_variable("HOME").append(text.substr(1));
}

fs::path resolve_path(std::string_view text, const fs::path& base) {
  const fs::path path = base / expand_home(text);
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::current_path() / path, error);
  if (error) resolved = (fs::current_path() / path).lexically_normal();
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

fs::path cache_folder() {
  if (fs::path own = environment_variable("STOKER_CACHE"); !own.empty()) return own;
  const fs::path shared = environment_variable("XDG_CACHE_HOME");
  return (shared.empty() ? fs::path(environment_variable("HOME")) / ".cache" : shared) / "stoker";
}

}  // namespace stoker
