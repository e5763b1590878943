#include "stoker/data/text/row_cache.h"

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/location.h"

namespace stoker {
namespace {

/// Increase this whenever the same files and settings would give different rows.
constexpr int kCacheVersion = 3;
constexpr auto kValuesFile = "values.bin";
constexpr auto kEndsFile = "ends.bin";
constexpr auto kAboutFile = "about.json";

class BufferedFile {
 public:
  explicit BufferedFile(const fs::path& path) : file_(File::create(path)) {}

  template <class T>
  void write(std::span<const T> values) {
    buffer_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    if (buffer_.size() > (1 << 20)) flush();
  }

  /// Flushes the file to disk and returns its checksum.
  std::string finish() {
    flush();
    file_.sync();
    return checksum_.hex();
  }

 private:
  void flush() {
    checksum_.add(buffer_);
    file_.write(buffer_);
    buffer_.clear();
  }

  File file_;
  std::string buffer_;
  Crc32c checksum_;
};

void build_row_cache(const fs::path& folder, const std::string& key, const RowCache::Fill& fill) {
  Staged staged(folder);
  make_folder(staged.path());
  BufferedFile values(staged.path() / kValuesFile);
  BufferedFile ends(staged.path() / kEndsFile);
  int64_t count = 0;

  const Json facts = fill([&](std::span<const int32_t> row) {
    values.write(row);
    count += std::ssize(row);
    ends.write(std::span<const int64_t>(&count, 1));
  });
  std::string checksum = values.finish();
  checksum += ends.finish();
  write_file_atomically(staged.path() / kAboutFile, dump({{"key", key}, {"checksum", checksum}, {"facts", facts}}));
  staged.publish();
}

/// Returns whether `folder` holds undamaged rows for `key`.
bool has_valid_rows(const fs::path& folder, const std::string& key) {
  if (!fs::exists(folder / kAboutFile)) return false;
  const Json about = parse_json(read_file(folder / kAboutFile, 1'000'000));
  return about.is_object() && about.value("key", Json()) == key && fs::exists(folder / kValuesFile) &&
         fs::exists(folder / kEndsFile) &&
         about.value("checksum", Json()) == crc32c_of(folder / kValuesFile).hex() + crc32c_of(folder / kEndsFile).hex();
}

/// Returns the folder with the rows, and builds it if necessary. The folder's name depends on the files' paths and the
/// key on their contents, so the rows of a changed file replace its old ones.
fs::path find_or_build_rows(const std::vector<fs::path>& files, const std::string& settings,
                            const RowCache::Fill& fill) {
  std::string names = fmt::format("{} {}", kCacheVersion, settings);
  std::string states;
  for (const fs::path& file : files) {
    names += '\0' + file.string();
    states += fmt::format("{} {} ", fs::file_size(file), crc32c_of(file).hex());
  }
  const fs::path home = cache_folder() / "rows" / sha256_of_text(names).substr(0, 24);
  const std::string key = sha256_of_text(states);
  fs::path folder = home / "rows";
  if (has_valid_rows(folder, key)) return folder;

  // Ranks start at the same time. The lock makes sure that only one of them builds the rows.
  make_folder(home);
  const File lock = File::append(home / ".lock", 0);
  while (!lock.lock(/*seconds=*/60)) log::info("waiting for another process to read {}", files.front().string());
  if (has_valid_rows(folder, key)) return folder;
  Staged::recover(home);
  log::info("reading {}{} into {}; this happens once", files.front().string(),
            files.size() == 1 ? "" : fmt::format(" and {} more", files.size() - 1), home.parent_path().string());
  build_row_cache(folder, key, fill);
  return folder;
}

}  // namespace

RowCache::RowCache(const std::vector<fs::path>& files, const std::string& settings, const Fill& fill)
    : folder_(find_or_build_rows(files, settings, fill)),
      about_(read_json_object(folder_ / kAboutFile)),
      values_(folder_ / kValuesFile),
      ends_(folder_ / kEndsFile) {}

std::span<const int32_t> RowCache::operator[](int64_t row) const {
  const auto ends = ends_.as<size_t>();
  const size_t begin = row == 0 ? 0 : ends[static_cast<size_t>(row) - 1];
  return values_.as<int32_t>().subspan(begin, ends[static_cast<size_t>(row)] - begin);
}

}  // namespace stoker
