#include "stoker/checkpoint/run_folder.h"

#include <torch/version.h>

#include "stoker/base/version.h"
#include "stoker/checkpoint/checkpoint.h"
#include "stoker/formats/location.h"
#include "stoker/formats/own_folders.h"

namespace stoker {

Json RunFolder::notes_in(const fs::path& path) {
  return is_run_folder(path) ? read_json_object(path / kRunFile) : Json::object();
}

bool RunFolder::set_note_in(const fs::path& path, const std::string& key, const Json& value) {
  Json notes = notes_in(path);
  if (notes.empty()) return false;
  notes[key] = value;
  write_file_atomically(path / kRunFile, dump(notes, 2) + "\n");
  return true;
}

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), existing_(nearest_existing(path_)) {
  for (const char* entry : kRunEntries) {
    if (!fs::exists(fs::symlink_status(path_ / entry)) || is_run_folder(path_)) continue;
    const fs::path notes = path_ / kRunFile;
    if (fs::is_regular_file(notes)) {
      const Json other = parse_json(File::open(notes).read_up_to(0, 1'000'000));
      if (other.is_object()) check_format_version(other, kFormatVersion, notes);
    }
    throw InputError(
        "{} is not a run folder, and a run would overwrite its {}; choose another --out{}", path_.string(), entry,
        fs::exists(notes) && fs::exists(path_ / kLogFile)
            ? R"(. If it is a run whose run.json is damaged, replace that file's contents with {"format_version": 1})"
            : "");
  }
  make_folder(path_);
  lock_ = File::append(path_ / kLockFile, 0);
  // The ranks of a job that was just killed may take a moment to exit and release the lock.
  if (!lock_->lock(/*seconds=*/3)) {
    throw InputError("another run is using {}; wait for it to end, or choose another --out", path_.string());
  }
  notes_ = notes_in(path_);
  check_format_version(notes_, kFormatVersion, path_ / kRunFile);
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (!lock_ || fs::exists(path_ / kRunFile, ignored)) return;
  fs::remove(path_ / kLockFile, ignored);
  remove_empty_folders(path_, existing_);
}

void RunFolder::set_note(const std::string& key, Json value) {
  if (note(key) == value) return;
  notes_[key] = std::move(value);
  write_notes();
}

void RunFolder::begin(const std::string& recipe, const std::map<std::string, std::string>& programs) {
  Staged::recover(path_);
  write_notes();
  for (const auto& [name, bytes] : programs) {
    make_folder((path_ / name).parent_path());
    Staged::recover((path_ / name).parent_path());
    write_file_atomically(path_ / name, bytes);
  }
  write_file_atomically(path_ / kRecipeFile, recipe);
}

fs::path RunFolder::move_aside() {
  fs::path aside = unused_path(resolve_path(path_.string()).string() + ".old");
  make_folder(aside);
  for (const char* entry : kRunEntries) {
    if (fs::exists(path_ / entry)) fs::rename(path_ / entry, aside / entry);
  }
  notes_ = Json::object();
  return aside;
}

void RunFolder::write_notes() {
  notes_.update(
      {{"format_version", kFormatVersion}, {"stoker_version", version()}, {"libtorch_version", TORCH_VERSION}});
  write_file_atomically(path_ / kRunFile, dump(notes_, 2) + "\n");
}

}  // namespace stoker
