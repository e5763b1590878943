#include "stoker/trainer/run_folder.h"

#include <array>

#include "stoker/report/page.h"
#include "stoker/trainer/checkpoint.h"

namespace stoker {
namespace {

constexpr auto kNotesFile = "run.json";
constexpr auto kLockFile = ".lock";
/// In the order of moving aside: with the checkpoints first and the mark last, a kill halfway leaves a folder
/// that is still known for a run, and starts over.
constexpr std::array kEntries{"checkpoints",       report::kMetricsFile,   "tensorboard",
                              report::kReviewFile, report::kPageFile,      RunFolder::kTraceFile,
                              RunFolder::kLogFile, RunFolder::kRecipeFile, kNotesFile};

}  // namespace

bool RunFolder::holds_run(const fs::path& path) { return fs::exists(path / kNotesFile); }

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), existing_(nearest_existing(path_)) {
  for (const char* entry : kEntries) {
    if (fs::exists(path_ / entry) && !holds_run(path_)) {
      throw InputError("{} is not a run folder, and a run would overwrite its {}; choose another --out", path_.string(),
                       entry);
    }
  }
  make_folder(path_);
  lock_ = File::append(path_ / kLockFile, 0);
  // The ranks of a job that was just killed may take a moment to go.
  if (!lock_->lock(/*seconds=*/3)) {
    throw InputError("another run is using {}; wait for it to end, or choose another --out", path_.string());
  }
  if (!holds_run(path_)) return;
  notes_ = parse_json(read_file(path_ / kNotesFile, 1'000'000));
  if (!notes_.is_object()) {
    throw InputError("{} is damaged; replace its contents with {{}}", (path_ / kNotesFile).string());
  }
  check_format_version(notes_, kFormatVersion, path_ / kNotesFile);
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (fs::exists(path_ / kNotesFile, ignored)) return;
  fs::remove(path_ / kLockFile, ignored);
  remove_empty_folders(path_, existing_);
}

void RunFolder::set_note(const std::string& key, Json value) {
  if (note(key) == value) return;
  notes_[key] = std::move(value);
  write_notes();
}

void RunFolder::begin(const std::string& recipe) {
  Staged::recover(path_);
  write_notes();
  write_file_atomically(path_ / kRecipeFile, recipe);
}

fs::path RunFolder::move_aside() {
  fs::path aside = unused_path(resolve_path(path_.string()).string() + ".old");
  make_folder(aside);
  for (const char* entry : kEntries) {
    if (fs::exists(path_ / entry)) fs::rename(path_ / entry, aside / entry);
  }
  notes_ = Json::object();
  return aside;
}

void RunFolder::write_notes() {
  notes_["format_version"] = kFormatVersion;
  write_file_atomically(path_ / kNotesFile, notes_.dump(2) + "\n");
}

}  // namespace stoker
