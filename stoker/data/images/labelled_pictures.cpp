#include "stoker/data/images/labelled_pictures.h"

#include <algorithm>
#include <set>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Returns the names of the subfolders that contain images and that occur in every one of the folders.
std::vector<std::string> shared_subfolders(const ClassFolders& folders) {
  std::map<std::string, size_t> holders;
  for (const auto& [name, pictures] : folders) {
    std::set<std::string> own;
    for (const std::string& path : pictures.readable) {
      if (const size_t slash = path.find('/'); slash != std::string::npos) own.insert(path.substr(0, slash));
    }
    for (const std::string& subfolder : own) ++holders[subfolder];
  }
  std::vector<std::string> shared;
  for (const auto& [subfolder, count] : holders) {
    if (count == folders.size()) shared.push_back(subfolder);
  }
  return shared;
}

/// Throws if a folder has subfolders that are named like its sibling classes, as a split or a copy of the set has.
void refuse_nested_sets(const fs::path& root, const ClassFolders& folders) {
  for (const auto& [name, pictures] : folders) {
    std::set<std::string> nested_classes;
    for (const std::string& path : pictures.readable) {
      const std::string first = path.substr(0, path.find('/'));
      if (first != name && first != path && folders.contains(first)) nested_classes.insert(first);
    }
    if (nested_classes.size() < 2) continue;
    throw InputError(
        "{} holds the folders {}, as {} does, so it may be a split or a copy and not a class; move it away, or list "
        "the classes in data.classes",
        (root / name).string(), list_some({nested_classes.begin(), nested_classes.end()}), root.string());
  }
}

void check_unsupported(const fs::path& root, const ClassFolders& folders, bool may_skip) {
  int64_t count = 0;
  fs::path example;
  for (const auto& [name, pictures] : folders) {
    const auto& [readable, unsupported] = pictures;
    if (unsupported.empty()) continue;
    count += std::ssize(unsupported);
    example = root / name / unsupported.front();
    if (readable.empty() || (!may_skip && 9 * unsupported.size() > readable.size())) {
      throw InputError(
          "{} of the {} pictures in {} are in formats that Stoker does not read, such as {}; convert them to {}{}",
          unsupported.size(), unsupported.size() + readable.size(), (root / name).string(), unsupported.front(),
          kImageFormats, readable.empty() ? "" : ", or set data.skip_unreadable=true");
    }
  }
  if (count > 0)
    log::warn("leaving out {} picture{} in formats other than {}, such as {}", format_count(count),
              count == 1 ? "" : "s", kImageFormats, example.string());
}

/// Returns a checksum of a file's size and, if `reads` is true, of its start, middle and end. Returns 0 if reading
/// fails.
uint32_t file_checksum(const fs::path& path, bool reads) {
  constexpr int64_t kPiece = 2048;
  std::error_code unreadable;
  const auto size = static_cast<int64_t>(fs::file_size(path, unreadable));
  Crc32c checksum;
  checksum.add(std::to_string(size));
  try {
    if (!reads || unreadable) return checksum.value();
    const File file = File::open(path);
    if (size <= 3 * kPiece) return checksum.add(file.read_up_to(0, size)).value();
    for (const int64_t offset : {int64_t{0}, (size - kPiece) / 2, size - kPiece})
      checksum.add(file.read_up_to(offset, kPiece));
    return checksum.value();
  } catch (const InputError&) {
    return 0;
  }
}

}  // namespace

ClassList classes_in(const fs::path& root, const ClassFolders& folders) {
  LabelCounts labels;
  std::vector<std::string> names;
  for (const auto& [name, pictures] : folders) {
    labels[name] = {std::ssize(pictures.readable), root / name};
    names.push_back(name);
  }
  const std::vector<std::string> shared = folders.size() > 1 ? shared_subfolders(folders) : std::vector<std::string>();
  if (shared.size() > 1) {
    throw InputError(
        "the folders {} in {} all hold the subfolders {}, so they may be splits or batches and not classes. If the "
        "subfolders are the classes, arrange them as train/CLASS and val/CLASS; if the folders are, list them in "
        "data.classes",
        list_some(names), root.string(), list_some(shared));
  }
  if (!shared.empty()) {
    log::info("the folders in {} are taken for the classes, although each holds a subfolder {}", root.string(),
              shared.front());
  }
  refuse_nested_sets(root, folders);
  ClassList classes = classes_of_folders(labels);
  if (classes.names().size() == 1) {
    throw OptionError("root",
                      "must hold a folder for each of at least two classes; {} has images only in {}. If the classes "
                      "are in there, give that folder",
                      root.string(), names.front());
  }
  return classes;
}

LabelledPictures::LabelledPictures(fs::path folder, const ClassFolders& folders, const ClassList& classes,
                                   bool may_skip)
    : root(std::move(folder)), labels{classes.names()} {
  if (folders.empty())
    throw InputError("{0} has no folders with {1} files; give each class one, as in {0}/cat/1.jpg", root.string(),
                     kImageFormats);
  check_unsupported(root, folders, may_skip);
  for (const auto& [name, pictures] : folders) {
    const std::optional<int64_t> label = classes.find(name);
    if (!label)
      throw InputError("{} is none of the run's classes; {}", (root / name).string(), suggest(name, classes.names()));
    for (const std::string& path : pictures.readable) items.push_back({*label, fmt::format("{}/{}", name, path)});
    labels.of_samples.resize(items.size(), *label);
  }
}

void LabelledPictures::add_names(const Subset& subset, Crc32c& checksum) const {
  for (const int64_t index : subset.indices()) checksum.add(items[static_cast<size_t>(index)].path);
}

void add_contents(const fs::path& root, const std::vector<ImageFiles::Item>& items, const fs::path& ignored,
                  Crc32c& checksum) {
  constexpr int64_t kMostRead = 16'384;
  const int64_t stride = ceil_div(std::ssize(items), kMostRead);
  std::vector<uint32_t> checksums(items.size());
  parallel_each(std::ssize(items), /*cost=*/64, [&](int64_t i) {
    const fs::path path = root / items[static_cast<size_t>(i)].path;
    if (path != ignored) checksums[static_cast<size_t>(i)] = file_checksum(path, i % stride == 0);
  });
  checksum.add({reinterpret_cast<const char*>(checksums.data()), sizeof(uint32_t) * checksums.size()});
}

}  // namespace stoker
