#include "stoker/formats/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <clocale>
#include <memory>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/base/files.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

[[noreturn]] void fail_too_large(const std::string& name) {
  throw InputError("{} unpacks to more than the limit of {}; check that it is the right file", name,
                   format_bytes(kMaxDataFileBytes));
}

bool is_gzip(const fs::path& path) {
  const File file = File::open(path);
  std::string magic(2, '\0');
  if (file.size() >= 2) file.read(0, magic);
  return magic == "\x1f\x8b";
}

// This uses zlib, because libarchive does not verify gzip's checksum.
std::string gunzip(const fs::path& path) {
  constexpr unsigned kChunkBytes = 1 << 20;
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) throw InputError("cannot read {}", path.string());
  std::string bytes;
  std::string chunk(kChunkBytes, '\0');
  int count = 0;
  while ((count = gzread(file.get(), chunk.data(), kChunkBytes)) > 0) {
    bytes.append(chunk, 0, static_cast<size_t>(count));
    if (std::ssize(bytes) > kMaxDataFileBytes) fail_too_large(path.string());
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) {
    throw InputError("{} is {} near byte {}; delete it and get a whole copy", path.string(),
                     status == Z_BUF_ERROR ? "cut short" : "damaged", gzoffset(file.get()));
  }
  return bytes;
}

/// Gives this thread a UTF-8 locale while it lives. In the C locale, libarchive drops the names that are not ASCII.
std::unique_ptr<std::remove_pointer_t<locale_t>, decltype(&::uselocale)> use_utf8() {
  static const locale_t kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);  // NOLINT(misc-misplaced-const)
  return {::uselocale(kUtf8), ::uselocale};
}

}  // namespace

std::string read_decompressed(const fs::path& path) {
  return is_gzip(path) ? gunzip(path) : read_file(path, kMaxDataFileBytes);
}

std::map<std::string, std::string> read_archive(std::string_view bytes, const std::string& name,
                                                const std::function<bool(const std::string&)>& wanted) {
  const auto earlier_locale = use_utf8();
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    const char* reason = archive_error_string(reader.get());
    throw InputError("{} is cut short or not an archive ({}); delete it and get a whole copy", name,
                     reason == nullptr ? "it ends early" : reason);
  };
  archive_read_support_filter_xz(reader.get());
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_read_support_format_zip(reader.get());
  archive_read_support_format_ar(reader.get());
  check(archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) == ARCHIVE_OK);

  std::map<std::string, std::string> files;
  int64_t bytes_left = kMaxDataFileBytes;
  std::vector<char> chunk(1 << 16);
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    check(status >= ARCHIVE_WARN);
    const char* path = archive_entry_pathname(entry);
    const std::string file_name = fs::path(path == nullptr ? "" : path).filename();
    if (archive_entry_filetype(entry) != AE_IFREG || !wanted(file_name)) continue;
    if (archive_entry_size(entry) > bytes_left) fail_too_large(name);
    // The size in the header may be wrong, so memory is allocated only for the bytes that are actually read.
    std::string& contents = files[file_name] = "";
    for (la_ssize_t count = 0; (count = archive_read_data(reader.get(), chunk.data(), chunk.size())) != 0;) {
      check(count > 0);
      bytes_left -= count;
      if (bytes_left < 0) fail_too_large(name);
      contents.append(chunk.data(), static_cast<size_t>(count));
    }
  }
  return files;
}

}  // namespace stoker
