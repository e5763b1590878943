#include "stoker/formats/images/class_folders.h"

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"
#include "stoker/formats/images/image_file.h"
#include "stoker/formats/own_folders.h"

namespace stoker {
namespace {

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

/// Lists a folder without hidden files, the metadata folders of macOS and Synology, and Stoker's own output.
std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir") continue;
    if (is_folder(entry) && (is_own_output(path) || holds_only_own_output(path))) continue;
    if (std::error_code broken; entry.is_symlink() && !fs::exists(path, broken)) {
      throw InputError("{} is a link to {}, which is not there; mount or restore that, or remove the link",
                       path.string(), fs::read_symlink(path).string());
    }
    entries.push_back(entry);
  }
  if (error) throw InputError("cannot list the folder {}: {}", folder.string(), error.message());
  return entries;
}

bool starts_as_picture(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_regular_file(ignored) &&
         ImageFile::recognizes(File::open(entry.path()).read_up_to(0, ImageFile::kSignatureBytes));
}

/// `parents` holds the canonical paths of the enclosing folders, which detects cycles of symbolic links.
void collect_pictures(const fs::path& folder, const std::string& prefix, std::set<fs::path> parents,
                      PictureList& found) {
  // A known extension is trusted, so that a large data set is not opened twice and a damaged file is not skipped.
  static const std::set<std::string> kReadable{".jpg",  ".jpeg", ".jpe", ".jfif", ".png",
                                               ".webp", ".bmp",  ".tif", ".tiff"};
  static const std::set<std::string> kUnsupported{".avif", ".dcm", ".gif", ".heic", ".heif",
                                                  ".jp2",  ".jxl", ".pbm", ".pgm",  ".ppm"};
  if (!parents.insert(fs::canonical(folder)).second) return;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    const std::string name = prefix + entry.path().filename().string();
    const std::string extension = lowercase(entry.path().extension().string());
    if (is_folder(entry)) {
      collect_pictures(entry.path(), name + "/", parents, found);
    } else if (kReadable.contains(extension) || starts_as_picture(entry)) {
      found.readable.push_back(name);
    } else if (kUnsupported.contains(extension)) {
      found.unsupported.push_back(name);
    }
  }
}

}  // namespace

PictureList list_pictures(const fs::path& folder) {
  PictureList found;
  collect_pictures(folder, "", {}, found);
  std::ranges::sort(found.readable);
  std::ranges::sort(found.unsupported);
  return found;
}

std::vector<fs::path> list_subfolders(const fs::path& folder) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (is_folder(entry)) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

ClassFolders list_class_folders(const fs::path& root) {
  ClassFolders classes;
  for (const fs::path& folder : list_subfolders(root)) {
    PictureList pictures = list_pictures(folder);
    if (pictures.readable.empty() && pictures.unsupported.empty()) continue;
    if (!is_utf8(folder.filename().string()))
      throw InputError("the name of the class folder {:?} is not UTF-8; rename it", folder.string());
    classes[folder.filename()] = std::move(pictures);
  }
  return classes;
}

}  // namespace stoker
