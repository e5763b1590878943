#include "stoker/formats/own_folders.h"

#include <algorithm>
#include <set>

#include "stoker/base/json.h"

namespace stoker {
namespace {

/// Returns the file's JSON object if that has a format version, and else an empty object.
Json read_marker(const fs::path& file) {
  constexpr int64_t kMaxBytes = 100'000'000;
  std::error_code absent;
  if (!fs::is_regular_file(file, absent) || fs::file_size(file) > kMaxBytes) return Json::object();
  const Json marker = parse_json(read_file(file, kMaxBytes));
  return marker.is_object() && marker.value("format_version", Json()).is_number_integer() ? marker : Json::object();
}

}  // namespace

bool is_run_folder(const fs::path& folder) {
  const Json marker = read_marker(folder / kRunFile);
  if (marker.contains("stoker_version")) return true;
  // Format 1 had no `stoker_version`, so its runs are recognised by having a recipe and only these keys.
  static const std::set<std::string> kKeys{"format_version", "finished", "fresh_launch", "from", "shortage"};

  return !marker.empty() && fs::exists(folder / "recipe.yaml") &&
         std::ranges::all_of(marker.get_ref<const Json::object_t&>(),
                             [](const auto& entry) { return kKeys.contains(entry.first); });
}

bool is_sweep_folder(const fs::path& folder) {
  const Json marker = read_marker(folder / kSweepFile);
  return marker.contains("trials") && marker.contains("rank_by");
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
