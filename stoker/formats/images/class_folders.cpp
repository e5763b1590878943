#include "stoker/formats/images/class_folders.h"

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/formats/images/image_file.h"

namespace stoker {
namespace {

using Names = std::set<std::string_view>;

/// Without what systems and archivers leave behind.
std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir") entries.push_back(entry);
  }
  if (error) throw InputError("cannot list the folder {}: {}", folder.string(), error.message());
  return entries;
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

bool starts_as_image(const fs::directory_entry& entry) {
  std::error_code ignored;
  if (!entry.is_regular_file(ignored)) return false;
  const File file = File::open(entry.path());
  std::string start(std::min(ImageFile::kSignatureBytes, static_cast<size_t>(file.size())), '\0');
  file.read(0, start);
  return ImageFile::recognizes(start);
}

class Search {
 public:
  /// Adds the paths of the images in `folder` to `found`, each after `prefix`.
  void collect(const fs::path& folder, const std::string& prefix, std::vector<std::string>& found) {
    const fs::path real = fs::canonical(folder);
    if (!under_way_.insert(real).second) return;  // A link to a folder above.
    for (const fs::directory_entry& entry : visible_entries(folder)) {
      const std::string name = prefix + entry.path().filename().string();
      if (is_folder(entry)) {
        collect(entry.path(), name + "/", found);
      } else if (is_image(entry)) {
        found.push_back(name);
      }
    }
    under_way_.erase(real);
  }

  void warn_of_other_formats() const {
    if (others_.empty()) return;
    log::warn("leaving out {} in formats other than JPEG, PNG, WebP and BMP, such as {}",
              others_.size() == 1 ? "1 image" : format_count(std::ssize(others_)) + " images",
              std::ranges::min(others_).string());
  }

 private:
  /// An image's extension is taken on trust, so that a large set is not opened twice and a damaged file is noticed.
  bool is_image(const fs::directory_entry& entry) {
    static const Names kOurs{".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp"};
    static const Names kOthers{".gif", ".tif", ".tiff", ".heic", ".heif", ".avif", ".jxl", ".ppm", ".pgm"};
    const std::string extension = lowercase(entry.path().extension().string());
    if (kOurs.contains(extension) || starts_as_image(entry)) return true;
    if (kOthers.contains(extension)) others_.push_back(entry.path());
    return false;
  }

  std::set<fs::path> under_way_;
  std::vector<fs::path> others_;
};

}  // namespace

ClassFolders list_class_folders(const fs::path& root) {
  ClassFolders folders{root};
  Search search;
  for (const fs::directory_entry& entry : visible_entries(root)) {
    std::vector<std::string> found;
    if (is_folder(entry)) search.collect(entry.path(), "", found);
    if (found.empty()) continue;
    const std::string name = entry.path().filename();
    if (!is_utf8(name))
      throw InputError("the name of the class folder {:?} is not UTF-8; rename it", entry.path().string());
    std::ranges::sort(found);
    folders.files[name] = std::move(found);
  }
  search.warn_of_other_formats();
  if (folders.files.empty()) {
    throw InputError("{0} has no folders with JPEG, PNG, WebP or BMP files; give each class one, as in {0}/cat/1.jpg",
                     root.string());
  }
  return folders;
}

std::vector<fs::path> list_images(const fs::path& folder) {
  Search search;
  std::vector<std::string> found;
  search.collect(folder, folder / "", found);
  search.warn_of_other_formats();
  std::ranges::sort(found);
  return {found.begin(), found.end()};
}

SplitFolders find_split_folders(const fs::path& root) {
  std::map<std::string, fs::path> folders;
  for (const fs::directory_entry& entry : visible_entries(root)) {
    if (is_folder(entry)) folders[lowercase(entry.path().filename().string())] = entry.path();
  }
  const auto first_of = [&](std::initializer_list<const char*> names) -> std::optional<fs::path> {
    for (const char* name : names) {
      if (folders.contains(name)) return folders[name];
    }
    return std::nullopt;
  };
  const auto train = first_of({"train", "training"});
  SplitFolders parts{train.value_or(root), first_of({"val", "valid", "validation"}), first_of({"test", "testing"})};
  if (train && (parts.validation || parts.test)) return parts;
  // A lone `train` may also be a class, beside `bus` and `car`. Then it holds images and no folders.
  const bool has_classes = train && std::ranges::any_of(visible_entries(*train), is_folder);
  return {has_classes ? *train : root};
}

}  // namespace stoker
