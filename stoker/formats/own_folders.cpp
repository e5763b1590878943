#include "stoker/formats/own_folders.h"

#include <algorithm>
#include <set>

#include "stoker/base/json.h"

namespace stoker {
namespace {

/// Returns the file's JSON object if that has a format version, and else an empty object.
Json read_mark(const fs::path& file) {
  constexpr int64_t kMostBytes = 100'000'000;
  std::error_code absent;
  if (!fs::is_regular_file(file, absent) || fs::file_size(file) > kMostBytes) return Json::object();
  const Json mark = parse_json(read_file(file, kMostBytes));
  return mark.is_object() && mark.value("format_version", Json()).is_number_integer() ? mark : Json::object();
}

}  // namespace

bool is_run_folder(const fs::path& folder) {
  const Json mark = read_mark(folder / kRunFile);
  if (mark.contains("stoker_version")) return true;
  // Format 1 did not name Stoker, so its runs are known by having only these keys, and a recipe.
  static const std::set<std::string> kKeys{"format_version", "finished", "fresh_launch", "from", "shortage"};

  return !mark.empty() && fs::exists(folder / "recipe.yaml") &&
         std::ranges::all_of(mark.get_ref<const Json::object_t&>(),
                             [](const auto& entry) { return kKeys.contains(entry.first); });
}

bool is_sweep_folder(const fs::path& folder) {
  const Json mark = read_mark(folder / kSweepFile);
  return mark.contains("trials") && mark.contains("rank_by");
}

bool is_own_output(const fs::path& path) {
  const std::string name = path.filename();
  return (std::ranges::count(kRunEntries, name) > 0 && is_run_folder(path.parent_path())) ||
         (std::ranges::count(kSweepEntries, name) > 0 && is_sweep_folder(path.parent_path()));
}

bool holds_only_own_output(const fs::path& folder) {
  return (is_run_folder(folder) || is_sweep_folder(folder)) &&
         std::ranges::all_of(fs::directory_iterator(folder), [](const fs::path& path) {
           return path.filename().string().starts_with('.') || is_own_output(path);
         });
}

}  // namespace stoker
