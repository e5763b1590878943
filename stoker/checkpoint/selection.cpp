#include "stoker/checkpoint/selection.h"

#include <cmath>

#include "stoker/base/text.h"
#include "stoker/checkpoint/checkpoint_average.h"
#include "stoker/formats/own_folders.h"
#include "stoker/report/best_checkpoint.h"
#include "stoker/report/sweep_log.h"

namespace stoker {
namespace {

constexpr std::string_view kBestPrefix = "best:";
constexpr std::string_view kAveragePrefix = "average:";

bool is_checkpoint(const fs::path& path) { return fs::exists(path / Checkpoint::kStateFile); }

Checkpoint open_checkpoint(const fs::path& path) {
  try {
    return Checkpoint(path);
  } catch (const DamagedCheckpoint& damage) {
    throw InputError("the checkpoint is damaged: {}; choose another, as with --checkpoint last", damage.what());
  }
}

Checkpoint named_checkpoint(const fs::path& folder, const std::string& which) {
  const fs::path inside =
      folder / (which.starts_with(kBestPrefix) ? CheckpointFolder::best_name(which.substr(kBestPrefix.size())) : which);
  if (fs::is_directory(inside)) return open_checkpoint(inside);
  if (fs::is_directory(resolve_path(which))) return select_checkpoint(resolve_path(which));
  std::vector<std::string> names{"last", "average:N"};
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(folder, absent)) {
    std::string name = path.filename();
    if (name.starts_with("best-")) name.replace(0, kBestPrefix.size(), kBestPrefix);
    if (is_checkpoint(path)) names.push_back(name);
  }
  throw InputError("{} has no checkpoint {}; {}", folder.string(), which, suggest(which, names));
}

}  // namespace

Checkpoint select_checkpoint(const fs::path& run, const std::string& which) {
  if (is_sweep_folder(run)) return select_checkpoint(report::SweepLog::read(run).winner(run), which);
  const CheckpointFolder folder(run);
  if (which.starts_with(kAveragePrefix)) {
    const double count = parse_number(which.substr(kAveragePrefix.size())).value_or(0);
    if (count < 1 || count > 1e6 || count != std::floor(count))
      throw InputError("--checkpoint {} must end in a number of checkpoints, as average:5 does", which);
    return average_checkpoints(folder, static_cast<int64_t>(count));
  }
  if (!which.empty() && which != "last") return named_checkpoint(folder.path(), which);
  if (is_checkpoint(run)) return open_checkpoint(run);
  if (!is_run_folder(run) && !fs::is_directory(folder.path())) {
    if (run.extension() == ".gguf" || fs::exists(run / "model.gguf"))
      throw InputError("{} is in GGUF, which Stoker only writes; use llama.cpp, or give the run's folder",
                       run.string());
    throw InputError("{} is not a run or a checkpoint; give the folder that `stoker train` printed first",
                     run.string());
  }
  if (const auto best = which.empty() ? report::find_best_checkpoint(run) : std::nullopt) return open_checkpoint(*best);
  const std::optional<Checkpoint> found = folder.newest();
  if (!found) throw InputError("{} has no checkpoint yet; train it further, with checkpoint.every set", run.string());
  return *found;
}

}  // namespace stoker
