#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace stoker {

namespace fs = std::filesystem;

/// An open file. Every failure throws with the path and the system's reason: an `InputError` when reading,
/// an `Error` when writing.
class File {
 public:
  static File open(const fs::path& path);
  static File create(const fs::path& path);
  /// Opens a file for appending, after truncating it to at most `keep` bytes. The file is created if it is missing.
  static File append(const fs::path& path, int64_t keep);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const fs::path& path() const { return path_; }
  int64_t size() const;
  /// Whether `path()` still refers to this file. That ends when the file is removed or another one replaces it.
  bool is_still_at_path() const;
  /// Fills `buffer` with the bytes from `offset` on, or throws if the file ends first.
  void read(int64_t offset, std::span<char> buffer) const;
  /// Returns `count` bytes from `offset`, or fewer if the file ends first.
  std::string read_up_to(int64_t offset, int64_t count) const;
  /// Passes the whole file to `consume`, one chunk at a time.
  void stream(const std::function<void(std::string_view)>& consume) const;
  /// Writes the bytes without buffering them, so they survive if the process is killed.
  void write(std::string_view bytes);
  /// Flushes the file to disk (fsync), so that what was written survives a power failure.
  void sync() const;
  /// Takes an exclusive lock, which is released when this object is destroyed or the process exits. Returns false if
  /// someone else still holds the lock after `seconds`.
  bool lock(double seconds) const;

 private:
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_;
};

/// Returns the contents of a file. A file of more than `limit` bytes is refused before it is read.
std::string read_file(const fs::path& path, int64_t limit);

/// A file or folder that is written under a hidden temporary name and then renamed, so that it appears atomically.
class Staged {
 public:
  explicit Staged(fs::path target);
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  /// Removes the temporary file or folder, unless it was published.
  ~Staged();

  /// Returns the temporary path to write to. Sync the files before calling `publish`.
  const fs::path& path() const { return path_; }
  /// Renames the temporary path to the target, replacing whatever is there.
  void publish();

  /// Cleans up after a process that was killed while staging in `folder`. It removes temporary files, and restores a
  /// target that was moved aside but not yet replaced.
  static void recover(const fs::path& folder);

 private:
  fs::path target_;
  fs::path path_;
};

void write_file_atomically(const fs::path& path, std::string_view bytes);

/// Renames a folder and then removes it, so that a half-deleted folder is never visible under the original name.
void remove_atomically(const fs::path& path);

/// Creates a folder and its parents like `fs::create_directories`, but with a readable error message.
void make_folder(const fs::path& path);

/// Returns `path` if it exists, and otherwise its nearest ancestor that does. The result is absolute.
fs::path nearest_existing(const fs::path& path);
/// Removes `folder` and then its parents, stopping at `existing` or at the first one that is not empty.
void remove_empty_folders(const fs::path& folder, const fs::path& existing);

/// Returns `path` if nothing is there, and otherwise the first free one of `path-2`, `path-3` and so on.
fs::path unused_path(const fs::path& path);

/// Whether `name` is a relative path without `.` or `..`, so that it stays inside the folder that it starts from.
bool is_plain_relative_path(const fs::path& name);

/// Replaces a leading `~` with the home folder, for paths that did not pass through a shell.
fs::path expand_home(std::string_view text);

/// Returns the absolute form of a path that a user wrote. A relative path starts from `base`, or from the current
/// folder if `base` is empty.
fs::path resolve_path(std::string_view text, const fs::path& base = {});

/// Returns Stoker's cache folder: `$STOKER_CACHE` if that is set, and otherwise `stoker` in the user's cache folder.
fs::path cache_folder();

}  // namespace stoker
