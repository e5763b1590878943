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
#include "stoker/base/json.h"


#include <cmath>



namespace stoker {

bool is_nested_too_deeply(std::string_view text) {
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += static_cast<int>(text[i] == '[' || text[i] == '{') - static_cast<int>(text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kMaxJsonDepth;
}

Json parse_json(std::string_view text) {
  return Json::parse(is_nested_too_deeply(text) ? "" : text, nullptr, /*allow_exceptions=*/false);
}

int64_t whole_number(double number) {
  if (number != std::trunc(number) || std::abs(number) >= 0x1p53)
    throw Json::out_of_range::create(406, fmt::format("{} is a fraction or too large", number), nullptr);
  return static_cast<int64_t>(number);
}

std::vector<int64_t> whole_numbers(const std::vector<double>& numbers) {
  std::vector<int64_t> wholes(numbers.size());
  std::ranges::transform(numbers, wholes.begin(), whole_number);
  return wholes;
}

std::string dump(const Json& value, int indent) {
  std::string text = value.dump(indent, ' ', false, Json::error_handler_t::replace);
  // The library does not escape the control characters U+007F to U+009F, and terminals interpret some of them.
  for (size_t at = 0; (at = text.find('\xc2', at)) != std::string::npos; ++at) {
    if (const auto code = static_cast<uint8_t>(text[at + 1]); code < 0xa0)
      text.replace(at, 2, fmt::format("\\u{:04x}", code));
  }
  for (size_t at = 0; (at = text.find('\x7f', at)) != std::string::npos;) text.replace(at, 1, "\\u007f");
  return text;
}

void check_format_version(const Json& document, int64_t newest, const std::filesystem::path& path) {
  const Json version = document.value("format_version", Json());
  if (version.is_number() && version > newest) {
    throw InputError("{} has format version {}, and this Stoker reads up to {}; use a newer one", path.string(),
                     version.dump(), newest);
  }
}

}  // namespace stoker
#include "stoker/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>




#include <mutex>
#include <optional>



#include "stoker/base/terminal.h"

#include "stoker/base/unicode.h"
#include "stoker/base/wrap.h"

namespace stoker::log {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Output {
  std::mutex mutex;
  bool muted = false;
  std::string status;
  std::optional<std::vector<std::string>> backlog;
  std::unique_ptr<spdlog::logger> file;
};

Output& output() {
  static Output instance;
  return instance;
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void write(Level level, std::string_view message) {
  Output& out = output();
  const std::string line = fmt::format("{}{}", level == Level::kWarning ? "warning: " : "", printable(message));
  const std::string shown = level == Level::kFileOnly ? "" : wrap(line, terminal_columns());
  const std::scoped_lock lock(out.mutex);
  if (out.muted) return;
  if (out.file) out.file->info(line);
  if (out.backlog) out.backlog->push_back(line);
  if (level != Level::kFileOnly) {
    print(fmt::format("{}{}\n{}", out.status.empty() ? "" : kEraseLine, shown, out.status));
  }
}

void set_muted(bool muted) {
  const std::scoped_lock lock(output().mutex);
  output().muted = muted;
}

int terminal_columns() {
  if (const auto relayed = parse_number(environment_variable(kColumnsVariable))) return static_cast<int>(*relayed);
  return terminal_width(STDERR_FILENO);
}

void set_status(std::string line) {
  if (!is_interactive()) return;
  line = truncate_line(printable(line), terminal_columns() - 1);  // A line that wraps cannot be redrawn.
  Output& out = output();
  const std::scoped_lock lock(out.mutex);
  if (out.muted) return;
  out.status = std::move(line);
  print(fmt::format("{}{}", kEraseLine, out.status));
}

FileCopy::FileCopy() {
  const std::scoped_lock lock(output().mutex);
  output().backlog.emplace();
}

void FileCopy::open(const std::filesystem::path& path) {  // NOLINT(readability-convert-member-functions-to-static)
  auto file = std::make_unique<spdlog::logger>("stoker", std::make_shared<spdlog::sinks::basic_file_sink_st>(path));
  file->set_pattern("%Y-%m-%d %H:%M:%S  %v");
  file->flush_on(spdlog::level::info);
  // Write errors are ignored here. The code that writes results reports a full disk, and can stop the run.
  file->set_error_handler([](const std::string& /*reason*/) {});
  const std::scoped_lock lock(output().mutex);
  for (const std::string& line : std::exchange(output().backlog, {}).value_or(std::vector<std::string>()))
    file->info(line);
  output().file = std::move(file);
}

FileCopy::~FileCopy() {
  const std::scoped_lock lock(output().mutex);
  output().backlog.reset();
  output().file.reset();
}

}  // namespace stoker::log
#include "stoker/base/mapped_file.h"







namespace stoker {

MappedFile::MappedFile(const fs::path& path) : size_(static_cast<size_t>(File::open(path).size())) {
  if (size_ == 0) return;
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  data_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
  const int reason = errno;
  ::close(descriptor);
  if (data_ == MAP_FAILED) throw Error("cannot map {}: {}", path.string(), std::generic_category().message(reason));
  ::madvise(data_, size_, MADV_RANDOM);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace stoker
#include "stoker/base/plugin.h"

#include <dlfcn.h>




namespace stoker {

void* load_plugin(const std::string& file, const char* symbol, bool is_global, std::string_view remedy) {
  static const char kInThisLibrary = 0;
  Dl_info library{};
  ::dladdr(&kInThisLibrary, &library);
  const fs::path path = fs::path(library.dli_fname).replace_filename(file);
  void* plugin = ::dlopen(path.c_str(), RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
  void* address = plugin == nullptr ? nullptr : ::dlsym(plugin, symbol);
  if (address == nullptr) throw Error("cannot load {}: {}. {}", file, ::dlerror(), remedy);
  return address;
}

}  // namespace stoker



#include <sys/prctl.h>
#include <sys/wait.h>




#include <csignal>
#include <cstdlib>






namespace stoker {
namespace {

/// A file descriptor for a child's standard stream. An empty path opens nothing.
class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags)
      : number_(path.empty() ? -1 : ::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0 && !path.empty())
      throw Error("cannot open {}: {}", path.string(), std::generic_category().message(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  void install_as(int target) const {
    if (number_ >= 0) ::dup2(number_, target);
  }

 private:
  int number_;
};

/// Blocks all signals while it is in scope. Between `fork` and `execve` a child still has the parent's signal handlers,
/// which would swallow a signal that is meant to end the child.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void unblock_in_child() const {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action{};
      if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) std::signal(number, SIG_DFL);
    }
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_{};
};

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void inherit_environment(std::vector<std::string>& variables) {
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const std::string& own) { return own.starts_with(name); })) {
      variables.emplace_back(variable);
    }
  }
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<fs::path> find_program(const std::string& name) {
  for (const std::string& folder : split(environment_variable("PATH"), ':')) {
    fs::path candidate = fs::path(folder) / name;
    if (!folder.empty() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

Process::Process(std::vector<std::string> command, ProcessOptions options) {
  const std::string& name = command.front();
  const std::optional<fs::path> program = name.find('/') == std::string::npos ? find_program(name) : name;
  if (!program || ::access(program->c_str(), X_OK) != 0) throw Error("cannot start {}: there is no such program", name);
  inherit_environment(options.environment);
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> environment = null_terminated(options.environment);
  // The files are opened in the parent, so that they exist when the constructor returns.
  const Descriptor input("/dev/null", O_RDONLY);
  const Descriptor output(options.output, O_WRONLY | O_CREAT | O_APPEND);
  const Descriptor errors(options.errors.empty() ? options.output : options.errors, O_WRONLY | O_CREAT | O_APPEND);

  const pid_t parent = ::getpid();
  const BlockedSignals blocked;
  id_ = ::fork();
  if (id_ < 0) throw Error("cannot start {}: {}", name, std::generic_category().message(errno));
  if (id_ > 0) return;
  // After a multithreaded process forks, only system calls are safe in the child.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::signal(SIGTTOU, SIG_IGN);  // The child may write to the terminal, although it is not in the foreground.
  blocked.unblock_in_child();
  input.install_as(STDIN_FILENO);
  output.install_as(STDOUT_FILENO);
  errors.install_as(STDERR_FILENO);
  if (::getppid() == parent && (options.folder.empty() || ::chdir(options.folder.c_str()) == 0)) {
    ::execve(program->c_str(), arguments.data(), environment.data());
  }
  ::_exit(127);
}

Process::~Process() {
  signal(SIGKILL);
  reap(0);
}

void Process::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

int Process::wait() {
  reap(0);
  return status_.value_or(1);
}

std::optional<int> Process::poll() {
  reap(WNOHANG);
  return status_;
}

void Process::reap(int flags) {
  while (!status_) {
    int raw = 0;
    const pid_t reaped = ::waitpid(id_, &raw, flags);
    if (reaped == id_) {
      status_ = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    } else if (reaped == 0 || errno != EINTR) {
      return;
    }
  }
}

}  // namespace stoker
#include "stoker/base/progress_bar.h"







namespace stoker {

ProgressBar::~ProgressBar() {
  if (drawn_) log::set_status("");
}

bool ProgressBar::is_due() const { return since_drawn_.seconds() >= 0.1 && log::is_interactive(); }

void ProgressBar::draw(double fraction, std::string_view label, std::string_view detail) {
  constexpr int kWidth = 16;
  fraction = std::clamp(fraction, 0.0, 1.0);
  std::string bar;
  for (int i = 0; i < kWidth; ++i) bar += i < std::lround(fraction * kWidth) ? "█" : "░";
  log::set_status(
      fmt::format("{} {} {:3.0f}%  {}  {}", label, bar, std::floor(100 * fraction), time_left(fraction), detail));
  drawn_ = true;
  since_drawn_.restart();
}

std::string ProgressBar::time_left(double fraction) const {
  if (fraction <= start_) return "";
  return format_seconds(since_start_.seconds() * std::max(0.0, 1 - fraction) / (fraction - start_)) + " left";
}

}  // namespace stoker
#include "stoker/base/random.h"


#include <bit>

#include <numbers>

namespace stoker {

Random Random::fork(std::string_view purpose) const {
  Random child = fork(-static_cast<int64_t>(purpose.size()) - 1);
  for (const char c : purpose) child = child.fork(static_cast<unsigned char>(c));
  return child;
}

float Random::normal(int64_t i) const {
  // Box-Muller, on two 24-bit pieces of one draw.
  const uint64_t draw = bits(i);
  const float radius = static_cast<float>((draw >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(draw & 0xffffff) * 0x1p-24F;
  return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
}

/// The formula is from Devroye, "Random variate generation in one line of code".
double Random::symmetric_beta(int64_t i, double alpha) const {
  const Random draws = fork(i);
  const double cosine = std::cos(2 * std::numbers::pi * draws.uniform(0));
  const double spread = (std::pow(1 - draws.uniform(1), -1 / alpha) - 1) * cosine * cosine;
  return 0.5 + std::copysign(0.5, cosine) / std::sqrt(1 + 1 / spread);
}

int64_t Random::permute(int64_t i, int64_t count) const {
  // A Feistel network permutes the integers below the next power of four. Applying it again until the value is in range
  // (cycle walking) restricts it to [0, count). Halves of fewer than three bits would mix too slowly.
  constexpr int64_t kRounds = 8;
  const int half = std::max(3, (static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))) + 1) / 2);
  const int64_t mask = (int64_t{1} << half) - 1;
  do {
    int64_t left = i >> half;
    int64_t right = i & mask;
    for (int64_t round = 0; round < kRounds; ++round) {
      left ^= static_cast<int64_t>(bits(right * kRounds + round)) & mask;
      std::swap(left, right);
    }
    i = (left << half) | right;
  } while (i >= count);
  return i;
}

}  // namespace stoker
#include "stoker/base/table.h"

#include <fmt/format.h>


#include <numeric>
#include <span>




namespace stoker {
namespace {

using TableRows = std::vector<std::vector<std::string>>;

constexpr int kColumnGap = 2;
constexpr int kNarrowestFirstColumn = 12;

int count_code_points(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0) != 0x80; }));
}

std::vector<int> column_widths(std::span<const std::vector<std::string>> rows, size_t count,
                               int (*measure)(std::string_view)) {
  std::vector<int> widths(count);
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], measure(row[i]));
  }
  return widths;
}

std::string pad_cell(const std::string& cell, int width, bool is_text) {
  return is_text ? fmt::format("{:<{}}  ", cell, width) : fmt::format("{:>{}}  ", cell, width);
}

/// Returns the line without trailing spaces and with a line feed.
std::string finish_row(const std::string& line) { return line.substr(0, line.find_last_not_of(' ') + 1) + '\n'; }

std::string format_grid(const TableRows& rows, const std::vector<int>& widths, size_t text_columns, int columns) {
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool overflows = columns > 0 && display_width(row[i]) > widths[i];
      if (overflows) text += wrap(row[i], columns) + '\n';
      line += pad_cell(overflows ? "" : row[i], widths[i], i < text_columns);
    }
    text += finish_row(line);
  }
  return text;
}

/// Writes each row as pairs of heading and value, and leaves out its empty cells. The values are still padded, so
/// that they line up in rows that have the same cells.
std::string format_stacked(const TableRows& rows, size_t text_columns, int columns) {
  const std::vector<std::string>& headings = rows.front();
  const auto body = std::span(rows).subspan(1);
  const std::vector<int> widths = column_widths(body, headings.size(), display_width);
  std::string text;
  for (const auto& row : body) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) continue;
      const std::string field = headings[i] + ' ' + pad_cell(row[i], widths[i], i < text_columns);
      if (!line.empty() && display_width(line + field) - kColumnGap > columns) {
        text += wrap(finish_row(line), columns);
        line = "    ";
      }
      line += field;
    }
    text += wrap(finish_row(line), columns);
  }
  return text;
}

}  // namespace

std::string format_table(TableRows rows, size_t text_columns, int columns) {
  for (auto& row : rows) {
    for (std::string& cell : row) {
      std::ranges::replace_if(cell, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
      cell = printable(cell);
    }
  }
  std::vector<int> widths = column_widths(rows, rows.front().size(), columns > 0 ? display_width : count_code_points);
  const int excess =
      std::reduce(widths.begin(), widths.end()) + kColumnGap * static_cast<int>(widths.size() - 1) - columns;
  if (columns > 0 && excess > 0) {
    widths.front() -= excess;
    if (text_columns == 0 || widths.front() < kNarrowestFirstColumn) return format_stacked(rows, text_columns, columns);
  }
  return format_grid(rows, widths, text_columns, columns);
}

}  // namespace stoker


#include <sys/ioctl.h>




namespace stoker {

int terminal_width(int descriptor) {
  if (::isatty(descriptor) != 1 || environment_variable("TERM") == "dumb") return 0;
  winsize window{};
  return ::ioctl(descriptor, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

int stdout_columns() {
  // mpirun gives each rank a pseudo-terminal as standard output, even when its own output goes to a file.
  return environment_variable("OMPI_COMM_WORLD_SIZE").empty() ? terminal_width(STDOUT_FILENO) : 0;
}

}  // namespace stoker



#include <fmt/ranges.h>
#include <fnmatch.h>


#include <array>
#include <cctype>
#include <charconv>



namespace stoker {
namespace {

/// Returns how many insertions, deletions, substitutions and swaps of adjacent characters turn `a` into `b`.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t substitution = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, substitution});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  std::erase(digits, '_');
  double number = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string shell_quote(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./+:,@=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return fmt::format("'{}'", fmt::join(split(word, '\''), R"('\'')"));
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  if (choices.empty()) return "there are none";
  const std::string lower = lowercase(word.substr(0, 100));
  const auto distance = [&](const std::string& choice) { return edit_distance(lower, choice.substr(0, 200)); };
  const std::string& nearest = *std::ranges::min_element(choices, {}, distance);
  if (distance(nearest) <= std::max<size_t>(1, lower.size() / 3)) {
    return fmt::format("did you mean {}?", nearest);
  }
  return "choose from " + list_some(choices, 40);
}

std::string list_some(const std::vector<std::string>& items, size_t most) {
  const size_t shown = std::min(most, items.size());
  return fmt::format("{}{}", fmt::join(std::span(items).first(shown), ", "),
                     shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : "");
}

std::string format_count(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string format_bytes(double bytes) {
  constexpr std::array kByteUnits{"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  while (bytes >= 1000 && unit + 1 < kByteUnits.size()) {
    bytes /= 1000;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kByteUnits[unit]);
}

std::string format_seconds(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace stoker
#include "stoker/base/trace.h"





#include <atomic>
#include <chrono>



namespace stoker::trace {
namespace {

struct Event {
  std::string_view name;
  std::string_view category;
  double start;
  double end;
  pid_t thread;
};

std::atomic<bool> is_recording;
std::mutex mutex;
std::vector<Event> recorded;
double origin = 0;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

Span::Span(std::string_view name, std::string_view category)
    : name_(name), category_(category), start_(is_recording ? now() : 0) {}

Span::Span(std::string_view name, double& seconds)
    : name_(name), category_("phase"), seconds_(&seconds), start_(now()) {}

Span::~Span() {
  if (start_ == 0) return;
  const double end = now();
  if (seconds_ != nullptr) *seconds_ += end - start_;
  if (!is_recording) return;
  const std::scoped_lock lock(mutex);
  if (recorded.size() < Recording::kMaxSpans)
    recorded.push_back({name_, category_, start_, end, static_cast<pid_t>(::syscall(SYS_gettid))});
}

Recording::Recording() {
  const std::scoped_lock lock(mutex);
  recorded.clear();
  recorded.reserve(kMaxSpans);
  origin = now();
  is_recording = true;
}

Recording::~Recording() { is_recording = false; }

Json Recording::events(int64_t rank) {
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", rank + 1}, {"args", {{"name", fmt::format("rank {}", rank)}}}});
  const auto microseconds = [](double time) { return std::llround(1e6 * (time - origin)); };
  const std::scoped_lock lock(mutex);
  for (const auto& [name, category, start, end, thread] : recorded) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"ts", microseconds(start)},
                      {"dur", microseconds(end) - microseconds(start)},
                      {"pid", rank + 1},
                      {"tid", thread}});
  }
  return events;
}

}  // namespace stoker::trace


#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>






namespace stoker {
namespace {

std::string normalize(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const icu::Normalizer2* normalizer = form(status)) normalizer->normalizeUTF8(0, text, sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Error("ICU cannot normalise text: {}", u_errorName(status));
  return result;
}

/// Calls `visit` with each character and its bytes. The character is negative where the bytes are not UTF-8.
template <class Visit>
void for_each_code_point(std::string_view text, const Visit& visit) {
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    UChar32 character = 0;
    U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), end, text.size(), character);  // NOLINT: ICU's macro.
    visit(character, text.substr(begin, end - begin));
  }
}

}  // namespace

std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    for (size_t at = 0; (at = text.find(space, at)) != std::string::npos;) text.replace(at, space.size(), " ");
  }
  return text;
}

bool is_utf8(std::string_view text) {
  bool is_valid = true;
  for_each_code_point(text, [&](UChar32 character, std::string_view /*bytes*/) { is_valid &= character >= 0; });
  return is_valid;
}

std::string to_nfc(std::string_view text) { return normalize(text, icu::Normalizer2::getNFCInstance); }

std::string visible_form(std::string_view text) {
  std::string visible;
  bool follows_space = false;
  for_each_code_point(text, [&](UChar32 character, std::string_view bytes) {
    if (u_isUWhiteSpace(character) != 0) {
      follows_space = !visible.empty();
    } else if (u_charType(character) != U_CONTROL_CHAR &&
               u_hasBinaryProperty(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) == 0) {
      (visible += std::exchange(follows_space, false) ? " " : "") += bytes;
    }
  });
  return to_nfc(visible);
}

std::string fold_case(std::string_view text) {
  return normalize(visible_form(text), icu::Normalizer2::getNFKCCasefoldInstance);
}

std::string printable(std::string_view text) {
  std::string safe;
  for_each_code_point(text, [&](UChar32 character, std::string_view bytes) {
    if (character >= 0 && (u_charType(character) != U_CONTROL_CHAR || character == '\n' || character == '\t')) {
      safe += bytes;
    } else {
      for (const char byte : bytes) safe += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  });
  return safe;
}

}  // namespace stoker
#include "stoker/base/version.h"

std::string_view stoker::version() { return STOKER_VERSION; }








#include <filesystem>




namespace stoker {
namespace {

constexpr int kWidestField = 32;
constexpr size_t kMaxWordsInPath = 16;

int code_point_width(UChar32 character) {
  if (character == '\t') return 8;  // This is the most that a tab can take.
  if (character < 0x300) return 1;
  if ((U_GET_GC_MASK(character) & (U_GC_MN_MASK | U_GC_ME_MASK | U_GC_CF_MASK)) != 0) return 0;
  const int32_t width = u_getIntPropertyValue(character, UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
}

/// Returns whether text with spaces in it, such as "My Photos/cat.jpg:", is or starts with the name of a real file.
/// Messages do not quote their paths, so only the file system can tell.
bool is_path_with_spaces(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(".,;)") + 1);
  if (text.find_first_of("/.") == std::string_view::npos) return false;
  std::error_code absent;
  return std::filesystem::exists(text.substr(0, text.find_first_of("/:", text.rfind(' '))), absent);
}

/// Splits a line into words, and decides between which of them it may be broken.
class LineBreaks {
 public:
  /// `room` is the width that is left on a continuation line.
  LineBreaks(std::string_view line, int room) : room_(room) {
    for (size_t begin = 0; (begin = line.find_first_not_of(' ', begin)) != std::string_view::npos;) {
      words_.push_back(line.substr(begin, line.find(' ', begin) - begin));
      begin += words_.back().size();
    }
    joins_next_.resize(words_.size());
    join_fields();
    for (size_t i = 0; i < words_.size(); ++i) {
      join_quantity(i);
      join_backticks(i);
      join_quotation(i);
      join_command(i);
      join_path(i);
    }
  }

  /// Returns the parts of the line that must not be broken, as views into it.
  std::vector<std::string_view> chunks() const {
    std::vector<std::string_view> chunks;
    for (size_t first = 0, last = 0; last < words_.size(); ++last) {
      if (joins_next_[last]) continue;
      chunks.push_back(between(first, last));
      first = last + 1;
    }
    return chunks;
  }

 private:
  std::string_view between(size_t first, size_t last) const { return {words_[first].begin(), words_[last].end()}; }

  bool is_short(std::string_view text) const { return display_width(text) <= std::min(kWidestField, room_); }

  void join(size_t first, size_t last) {
    for (size_t i = first; i < last; ++i) joins_next_[i] = true;
  }

  void join_fields() {
    for (size_t first = 0, last = 0; last < words_.size(); ++last) {
      if (last + 1 < words_.size() && words_[last + 1].begin() - words_[last].end() == 1) continue;
      if (is_short(between(first, last))) join(first, last);
      first = last + 1;
    }
  }

  /// Keeps a number with its unit, as in "26.4 MB".
  void join_quantity(size_t i) {
    constexpr std::array<std::string_view, 8> kUnitSymbols{"s", "min", "h", "B", "kB", "MB", "GB", "TB"};
    if (i == 0 || std::isdigit(static_cast<unsigned char>(words_[i - 1].back())) == 0) return;
    if (std::ranges::count(kUnitSymbols, words_[i].substr(0, words_[i].find_first_of(".,:;)"))) > 0) join(i - 1, i);
  }

  void join_backticks(size_t first) {
    if (!words_[first].starts_with('`') || std::ranges::count(words_[first], '`') > 1) return;
    for (size_t last = first + 1; last < words_.size(); ++last) {
      if (words_[last].find('`') == std::string_view::npos) continue;
      join(first, last);
      return;
    }
  }

  /// Keeps short text in quotes or square brackets together, as in '2 epochs' or [a number].
  void join_quotation(size_t first) {
    const std::string_view rest = between(first, words_.size() - 1);
    if (rest.find_first_of("'\"[") != 0) return;
    const size_t length = rest.find(rest.front() == '[' ? ']' : rest.front(), 1);
    if (length == std::string_view::npos || !is_short(rest.substr(0, length + 1))) return;
    for (size_t i = first; between(first, i).size() <= length; ++i) join(i, i + 1);
  }

  /// A command without backticks ends with the line, or at the first punctuation mark outside shell quotes.
  void join_command(size_t first) {
    if (words_[first] != "stoker" && words_[first] != "srun") return;
    bool is_quoted = false;
    for (size_t i = first; i + 1 < words_.size(); ++i) {
      if (std::ranges::count(words_[i], '\'') % 2 == 1) is_quoted = !is_quoted;
      if (!is_quoted && words_[i].find_last_of(".,;") == words_[i].size() - 1) return;
      join(i, i + 1);
    }
  }

  void join_path(size_t first) {
    for (size_t last = first + 1; last < std::min(words_.size(), first + kMaxWordsInPath); ++last) {
      if (is_path_with_spaces(between(first, last))) join(first, last);
    }
  }

  int room_;
  std::vector<std::string_view> words_;
  std::vector<bool> joins_next_;
};

std::string wrap_line(std::string_view line, int columns, std::string continuation) {
  if (display_width(line) <= columns) return std::string(line);
  if (display_width(continuation) > columns / 2) continuation = "    ";
  const int room = columns - display_width(continuation);
  std::string wrapped;
  int used = 0;
  std::string_view previous = line.substr(0, 0);
  for (const std::string_view chunk : LineBreaks(line, room).chunks()) {
    const std::string_view gap(previous.end(), chunk.begin());
    const int width = display_width(chunk);
    std::string_view before = gap;
    if (!wrapped.empty() && used + display_width(gap) + width > columns) {
      wrapped += '\n';
      used = 0;
      // A long path goes without the indent if that makes it fit. A comment marker cannot be left out.
      before = width > room && width <= columns && trim(continuation).empty() ? std::string_view() : continuation;
    }
    wrapped.append(before).append(chunk);
    used += display_width(before) + width;
    previous = chunk;
  }
  return wrapped;
}

}  // namespace

int display_width(std::string_view text) {
  int width = 0;
  for (size_t i = 0; i < text.size();) {
    UChar32 character = 0;
    U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), i, text.size(), character);  // NOLINT: ICU's macro.
    width += code_point_width(character);
  }
  return width;
}

std::string wrap(std::string_view text, int columns, std::optional<std::string_view> continuation) {
  if (columns <= 0) return std::string(text);
  std::string wrapped;
  for (const std::string& line : split(text, '\n')) {
    const std::string hanging = line.substr(0, line.find_first_not_of(' ')) + "  ";
    wrapped += wrap_line(line, columns, std::string(continuation.value_or(hanging))) + '\n';
  }
  wrapped.pop_back();
  return wrapped;
}

std::string truncate_line(std::string_view line, int columns) {
  const std::string first = split(wrap(line, columns, ""), '\n').front();
  return display_width(first) <= columns ? first : "";
}

}  // namespace stoker
