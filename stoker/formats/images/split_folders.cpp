#include "stoker/formats/images/split_folders.h"

#include <algorithm>
#include <array>
#include <regex>

#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/formats/images/class_folders.h"

namespace stoker {
namespace {

/// Returns a pattern for one of `words` with an optional prefix and suffix, as in `seg_train` or `training_set`.
std::regex pattern_for(std::string_view words) {
  return std::regex(
      fmt::format(R"(([a-z0-9]+[ ._-])?({})[ ._-]?(set|data|dataset|images?|imgs?|pictures|split|dir|\d+)?)", words));
}

/// Finds the folder whose name is one of `words`, ignoring case. Earlier words take priority: `val` before `dev`.
std::optional<fs::path> find_exactly(const std::vector<fs::path>& folders, const std::string& words) {
  for (const std::string& word : split(words, '|')) {
    const auto exact =
        std::ranges::find(folders, word, [](const fs::path& path) { return lowercase(path.filename().string()); });
    if (exact != folders.end()) return *exact;
  }
  return std::nullopt;
}

/// Finds the folder of a split. An exact name such as `train` takes priority over a longer one such as `seg_train`.
std::optional<fs::path> find_split(const std::vector<fs::path>& folders, const std::string& words) {
  if (std::optional<fs::path> exact = find_exactly(folders, words)) return exact;
  const std::regex pattern = pattern_for(words);
  std::optional<fs::path> found;
  for (const fs::path& folder : folders) {
    if (!std::regex_match(lowercase(folder.filename().string()), pattern)) continue;
    if (found && !list_subfolders(folder).empty())
      throw InputError("{} and {} are named like the same split; rename or move one of them", found->string(),
                       folder.string());
    if (!found) found = folder;
  }
  return found;
}

/// Returns `a/a` for `a` if that is its only subfolder, which is a common result of unpacking an archive.
fs::path skip_same_name_subfolder(const fs::path& folder) {
  const std::vector<fs::path> inside = list_subfolders(folder);
  return inside.size() == 1 && inside.front().filename() == folder.filename() ? inside.front() : folder;
}

}  // namespace

SplitFolders find_split_folders(const fs::path& root, const std::vector<std::string>& classes) {
  std::vector<fs::path> folders = list_subfolders(root);
  std::erase_if(folders,
                [&](const fs::path& folder) { return std::ranges::count(classes, folder.filename().string()) > 0; });
  const std::optional<fs::path> train = find_split(folders, "train|training");
  // A folder named `train` that holds no folders is a class, next to `bus` and `car`.
  if (!train || list_subfolders(*train).empty()) {
    const std::optional<fs::path> test =
        folders.size() + classes.size() > 2 && !train ? find_exactly(folders, "test|testing") : std::nullopt;
    if (test)
      log::info("{} is taken for the test split; if it is a class, list the classes in data.classes", test->string());
    return {.train = root, .test = test};
  }

  std::optional<fs::path> validation = find_split(folders, "val|valid|validation|dev|eval|evaluation");
  std::optional<fs::path> test = find_split(folders, "test|testing");
  for (const fs::path& other : folders) {
    if (other == train || other == validation || other == test || list_pictures(other).readable.empty()) continue;
    if (!validation && !test && classes.empty()) {
      throw InputError(
          "{} could be the training split or a class next to {}; set data.root to it, or list the classes in "
          "data.classes",
          train->string(), other.filename().string());
    }
    log::info("{} is not one of the three splits, so its pictures are not used", other.string());
  }
  if (validation) validation = skip_same_name_subfolder(*validation);
  if (test) test = skip_same_name_subfolder(*test);
  return {skip_same_name_subfolder(*train), validation, test};
}

SplitFolders find_split_folders_of_format_1(const fs::path& root) {
  const std::vector<fs::path> folders = list_subfolders(root);
  const std::optional<fs::path> train = find_exactly(folders, "train|training");
  if (!train || list_subfolders(*train).empty()) return {root};
  return {*train, find_exactly(folders, "val|valid|validation"), find_exactly(folders, "test|testing")};
}

}  // namespace stoker
