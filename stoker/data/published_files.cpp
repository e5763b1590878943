#include "stoker/data/published_files.h"

#include <algorithm>
#include <limits>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/debian.h"
#include "stoker/formats/download.h"

namespace stoker {
namespace {

constexpr int kSearchDepth = 3;

/// Finds a file under any of the names that unpacking tools give it.
std::optional<fs::path> find_unpacked_file(const fs::path& folder, std::string name) {
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  std::string dotted = name;
  if (const size_t dash = dotted.find("-idx"); dash != std::string::npos) dotted[dash] = '.';
  for (const fs::path& path : {folder / name, folder / dotted, folder / (name + ".gz"), folder / (dotted + ".gz")}) {
    std::error_code unreadable;
    if (fs::is_regular_file(path, unreadable)) return path;
  }
  return std::nullopt;
}

bool is_archived(const Publication& set) { return set.downloads.size() == 1; }

std::optional<fs::path> find_archive(const Publication& set, const fs::path& folder) {
  return is_archived(set) ? find_unpacked_file(folder, set.downloads.front().name) : std::nullopt;
}

std::vector<std::string> missing_files(const Publication& set, const fs::path& folder) {
  std::vector<std::string> missing = set.files;
  std::erase_if(missing, [&](const std::string& name) { return find_unpacked_file(folder, name).has_value(); });
  return missing;
}

/// Returns `root` and the folders below it that may hold the set, shallowest first.
std::vector<fs::path> folders_to_search(const Publication& set, const fs::path& root) {
  std::vector<fs::path> folders{root};
  for (size_t depth = 0, begin = 0; depth < kSearchDepth; ++depth) {
    const size_t end = folders.size();
    for (; begin < end; ++begin) {
      std::error_code unreadable;
      for (const fs::directory_entry& entry : fs::directory_iterator(folders[begin], unreadable)) {
        if (entry.is_directory(unreadable) && !entry.path().filename().string().starts_with('.'))
          folders.push_back(entry);
      }
    }
    std::sort(folders.begin() + static_cast<ptrdiff_t>(end), folders.end());
  }
  std::erase_if(folders, [&](const fs::path& folder) {
    return set.is_another_set != nullptr && set.is_another_set(lowercase(folder.lexically_relative(root).string()));
  });
  return folders;
}

/// Returns the folder that holds the set's files, or else the set's archive.
std::optional<fs::path> locate_set(const Publication& set, const fs::path& root) {
  const std::vector<fs::path> folders = folders_to_search(set, root);
  for (const fs::path& folder : folders) {
    if (missing_files(set, folder).empty()) return folder;
  }
  for (const fs::path& folder : folders) {
    if (auto archive = find_archive(set, folder)) return archive;
  }
  for (const fs::path& folder : folders) {
    const std::vector<std::string> missing = missing_files(set, folder);
    // In Stoker's own download folder, an incomplete set is an interrupted download, which can be resumed.
    if (missing.size() < set.files.size() && folder != root / set.folder) {
      throw InputError("{} has only a part of {}: it lacks {}; add what is missing, or choose another data.root",
                       folder.string(), set.title, fmt::join(missing, ", "));
    }
  }
  return std::nullopt;
}

std::map<std::string, DataFile> read_located(const Publication& set, const fs::path& place) {
  std::vector<std::string> names = set.files;
  names.insert(names.end(), set.optional_files.begin(), set.optional_files.end());
  std::map<std::string, DataFile> files;
  const auto keep = [&](const std::string& name, const std::string& shown, std::string bytes) {
    files[name] = {shown, std::make_shared<const std::string>(std::move(bytes))};
  };
  if (fs::is_directory(place)) {
    for (const std::string& name : names) {
      if (const auto path = find_unpacked_file(place, name)) keep(name, *path, read_decompressed(*path));
    }
    return files;
  }
  const auto wanted = [&](const std::string& name) { return std::ranges::find(names, name) != names.end(); };
  for (auto& [name, bytes] : read_archive(read_decompressed(place), place, wanted)) {
    keep(name, fmt::format("{} in {}", name, place.string()), std::move(bytes));
  }
  for (const std::string& name : set.files) {
    if (!files.contains(name)) throw InputError("{} has no {}; replace it with {}", place.string(), name, set.title);
  }
  return files;
}

/// Waits for an exclusive lock on `folder`. The lock file is in the cache, because the data folder may be read-only.
std::optional<File> lock_folder(const fs::path& folder) {
  try {
    make_folder(cache_folder() / "locks");
    File file = File::append(cache_folder() / "locks" / Crc32c().add(folder.string()).hex(), 0);
    file.lock(std::numeric_limits<double>::infinity());
    return file;
  } catch (const Error&) {
    return std::nullopt;  // Without a lock, the worst outcome is a second download.
  }
}

void download_set(const Publication& set, const fs::path& folder, const std::optional<std::string>& mirror) {
  std::vector<std::string> names;
  names.reserve(set.downloads.size());
  for (const Publication::Download& file : set.downloads) names.push_back(file.name);
  make_folder(folder);
  if (!mirror && !set.debian_package.empty() && extract_from_debian(set.debian_package, names, folder)) return;

  std::string url = mirror.value_or(set.url);
  if (!url.ends_with('/')) url += '/';
  for (const Publication::Download& file : set.downloads) {
    if (!find_unpacked_file(folder, file.name)) download(url + file.name, file.sha256, folder / file.name);
  }
  // Unpack an archive once instead of at every start. It is deleted only after all its files have been written.
  if (const auto archive = find_archive(set, folder)) {
    const auto files = read_located(set, *archive);
    for (const auto& name_list : {set.optional_files, set.files}) {
      for (const std::string& name : name_list) {
        if (files.contains(name) && !fs::exists(folder / name))
          write_file_atomically(folder / name, *files.at(name).bytes);
      }
    }
    fs::remove(*archive);
  }
}

}  // namespace

std::map<std::string, DataFile> read_published(const Publication& set, const std::optional<fs::path>& given_root,
                                               const std::optional<std::string>& mirror) {
  const fs::path root = fs::absolute(given_root.value_or(cache_folder() / "data"));
  if (fs::is_regular_file(root)) {
    if (is_archived(set)) return read_located(set, root);
    throw OptionError("root", "must be the folder that holds {}; {} is a file", set.title, root.string());
  }
  const fs::path folder = root / set.folder;
  // With the lock, ranks and runs that start together download once, and none reads files that are still being
  // unpacked.
  std::optional<File> lock = lock_folder(folder);
  if (const auto place = locate_set(set, root)) {
    lock.reset();
    return read_located(set, *place);
  }

  const fs::path existing = nearest_existing(folder);
  try {
    download_set(set, folder, mirror);
  } catch (const InputError& error) {
    remove_empty_folders(folder, existing);
    throw InputError(
        "{} is not in {}, and fetching it failed: {}\nSet data.root to a folder with {}, or data.mirror "
        "to another address",
        set.title, root.string(), error.what(), fmt::join(missing_files(set, folder), ", "));
  }
  return read_located(set, folder);
}

}  // namespace stoker
