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
  /// Opens for appending after the first `keep` bytes, dropping the rest. Creates the file if need be.
  static File append(const fs::path& path, int64_t keep);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const fs::path& path() const { return path_; }
  int64_t size() const;
  /// False once the file has been removed, or another one has taken its name.
  bool is_still_at_path() const;
  /// Fills `buffer`, or throws if the file ends first.
  void read(int64_t offset, std::span<char> buffer) const;
  /// Returns `count` bytes from `offset`, or fewer if the file ends first.
  std::string read_up_to(int64_t offset, int64_t count) const;
  /// Passes the whole file to `consume`, a piece at a time.
  void stream(const std::function<void(std::string_view)>& consume) const;
  /// Hands the bytes to the system at once, so they outlive the process.
  void write(std::string_view bytes);
  /// Returns when what was written would outlive a power cut.
  void sync() const;
  /// Takes a lock that ends with this object or process. False if someone else still holds it after `seconds`.
  bool lock(double seconds) const;

 private:
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_;
};

/// Refuses a file of more than `limit` bytes before reading it.
std::string read_file(const fs::path& path, int64_t limit);

/// A file or folder that is built under a hidden name and appears whole, or not at all.
class Staged {
 public:
  explicit Staged(fs::path target);
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  /// Removes whatever was not published.
  ~Staged();

  /// Where to write. Sync the files before publishing.
  const fs::path& path() const { return path_; }
  /// Renames the work into place, replacing the target.
  void publish();

  /// Tidies up after a process that was killed while staging in `folder`.
  static void recover(const fs::path& folder);

 private:
  fs::path target_;
  fs::path path_;
};

void write_file_atomically(const fs::path& path, std::string_view bytes);

/// Removes a folder so that no half of it is ever seen under its name.
void remove_atomically(const fs::path& path);

/// Like `fs::create_directories`, with an error for people.
void make_folder(const fs::path& path);

/// The deepest folder on the way to `path` that exists.
fs::path nearest_existing(const fs::path& path);
/// Removes `folder` and its parents below `existing`, as long as they are empty.
void remove_empty_folders(const fs::path& folder, const fs::path& existing);

/// `path`, or if that is taken, `path-2`, `path-3` and so on.
fs::path unused_path(const fs::path& path);

/// Replaces a leading `~`, for paths that no shell has seen.
fs::path expand_home(std::string_view text);

/// The absolute form of a path that a user wrote, taken from `base` or else the current folder.
fs::path resolve_path(std::string_view text, const fs::path& base = {});

/// `$STOKER_CACHE`, or else `stoker` in the user's cache folder.
fs::path cache_folder();

}  // namespace stoker
