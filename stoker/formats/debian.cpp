#include "stoker/formats/debian.h"

#include <algorithm>

#include "stoker/base/files.h"
#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/formats/archive.h"

namespace stoker {
namespace {

/// Downloads the package into `scratch`. If the system's package index is missing or stale, it builds its own there.
bool apt_download(const std::string& package, const fs::path& scratch) {
  std::vector<std::string> options;
  const auto apt = [&](std::vector<std::string> command) {
    command.insert(command.begin(), options.begin(), options.end());
    command.insert(command.begin(), "apt-get");
    return Process(command, {.folder = scratch, .output = scratch / "apt.log"}).wait() == 0;
  };
  if (apt({"download", package})) return true;
  make_folder(scratch / "lists" / "partial");
  options = {"-o", "Dir::State::Lists=" + (scratch / "lists").string(), "-o", "Dir::Cache=" + scratch.string()};
  apt({"update"});  // This fails if any one source does, so only the download's status counts.
  return apt({"download", package});
}

}  // namespace

bool extract_from_debian(const std::string& package, const std::vector<std::string>& files, const fs::path& folder) {
  if (!find_program("apt-get")) return false;
  log::info("fetching Debian's package {} with apt (nothing is installed)", package);
  const Staged scratch(folder / "apt");
  make_folder(scratch.path());
  if (!apt_download(package, scratch.path())) return false;

  for (const fs::path& deb : fs::directory_iterator(scratch.path())) {
    if (deb.extension() != ".deb") continue;
    const auto payloads = read_archive(read_file(deb, kMaxDataFileBytes), deb,
                                       [](const std::string& name) { return name.starts_with("data.tar"); });
    for (const auto& [payload_name, payload] : payloads) {
      const auto found = read_archive(
          payload, deb, [&](const std::string& name) { return std::ranges::find(files, name) != files.end(); });
      if (found.size() != files.size()) continue;
      for (const auto& [name, contents] : found) {
        if (!fs::exists(folder / name)) write_file_atomically(folder / name, contents);
      }
      return true;
    }
  }
  return false;
}

}  // namespace stoker
