#include "stoker/checkpoint/checkpoint_folder.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/trace.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/threads.h"

namespace stoker {

namespace {

bool has_foreign_files(const fs::path& checkpoint) {
  return std::ranges::any_of(fs::directory_iterator(checkpoint), [](const fs::path& path) {
    return std::ranges::count(std::array{Checkpoint::kModelFile, Checkpoint::kOptimizerFile, Checkpoint::kStateFile},
                              path.filename().string()) == 0;
  });
}

}  // namespace

std::map<int64_t, fs::path, std::greater<>> CheckpointFolder::steps() const {
  std::map<int64_t, fs::path, std::greater<>> found;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(path_, absent)) {
    const std::string name = path.filename();
    const size_t dash = name.find('-');
    if (dash == std::string::npos) continue;
    const auto step = static_cast<int64_t>(std::strtoll(&name[dash + 1], nullptr, 10));
    if (name == step_name(step)) found[step] = path;
  }
  return found;
}

std::optional<Checkpoint> CheckpointFolder::newest() const {
  const std::vector<Checkpoint> found = newest(1, /*with_autosaves=*/true);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<Checkpoint> CheckpointFolder::newest(int64_t count, bool with_autosaves) const {
  const auto candidates = steps();
  std::vector<Checkpoint> found;
  for (const auto& [step, path] : candidates) {
    try {
      if (std::ssize(found) < count && (with_autosaves || !Checkpoint::read_state(path).value("autosave", false)))
        found.emplace_back(path);
    } catch (const DamagedCheckpoint& damage) {
      // If the folder is gone, a run in progress has removed it after writing a newer one, so list them again.
      if (!fs::exists(path)) return newest(count, with_autosaves);
      log::warn("skipping the damaged checkpoint {}: {}", step_name(step), damage.what());
    }
  }
  if (candidates.empty() || !found.empty() || !with_autosaves) return found;
  throw InputError("every checkpoint in {} is damaged; restore one from a copy, or train anew with --fresh",
                   path_.string());
}

void CheckpointFolder::tidy(int64_t step, const std::string& label) const {
  make_folder(path_);
  Staged::recover(path_);
  for (const auto& [later, path] : steps()) {
    if (later > step) fs::rename(path, unused_path(path_ / fmt::format("{}-{}", label, later)));
  }
}

void CheckpointFolder::set_aside(const fs::path& checkpoint, std::string_view reason) {
  const fs::path aside = unused_path(checkpoint.parent_path() / ("old-" + checkpoint.filename().string()));
  fs::rename(checkpoint, aside);
  log::info("moved {} to {}, because {}", checkpoint.string(), aside.filename().string(), reason);
}

const CheckpointFolder::Retention& CheckpointFolder::retention_of(const fs::path& checkpoint) const {
  const auto [entry, is_new] = retentions_.try_emplace(checkpoint);
  try {
    const Json state = is_new ? Checkpoint::read_state(checkpoint) : Json();
    if (is_new) entry->second.is_autosave = state.value("autosave", false);
    if (is_new && state.value("keep", Json()).is_number()) entry->second.keep = state["keep"].get<int64_t>();
  } catch (const InputError&) {
    entry->second = {};  // Stoker may not have written this folder, so it is never removed.
  }
  return entry->second;
}

void CheckpointFolder::remove_old(int64_t newest, std::optional<int64_t> keep) const {
  int64_t kept = 0;
  for (const auto& [step, path] : steps()) {
    if (step > newest) continue;
    const auto [is_autosave, own_keep] = retention_of(path);
    kept += is_autosave ? 0 : 1;
    const bool is_surplus = is_autosave || (keep && own_keep && kept > *keep && *own_keep <= *keep);
    if (!is_surplus || step == newest || has_foreign_files(path)) continue;
    remove_atomically(path);
    retentions_.erase(path);
  }
}

void CheckpointFolder::write(const Snapshot& snapshot, const std::vector<std::string>& names,
                             std::optional<int64_t> keep) const {
  const trace::Span span("write checkpoint");
  const Scoped accounting(Accounting{.counts = false});
  try {
    for (const std::string& name : names) {
      if (fs::exists(path_ / name) && has_foreign_files(path_ / name))
        set_aside(path_ / name, "it holds files that Stoker did not write");
      retentions_.erase(path_ / name);
      snapshot.write(path_ / name);
      log::write(log::Level::kFileOnly, "saved " + name);
    }
    const int64_t step = snapshot.state.at("step");
    if (std::ranges::count(names, step_name(step)) > 0) remove_old(step, keep);
  } catch (const std::exception& error) {
    throw Error("saving a checkpoint failed, and the earlier ones are intact: {}", error.what());
  }
}

void CheckpointFolder::save(Snapshot snapshot, std::vector<std::string> names, std::optional<int64_t> keep) {
  wait();
  saving_ =
      std::async(std::launch::async, [this, snapshot = std::move(snapshot), names = std::move(names), keep]() mutable {
        use_single_thread();
        // The exchange frees the snapshot as soon as it is written, instead of at the next `wait`.
        write(std::exchange(snapshot, {}), names, keep);
      });
}

void CheckpointFolder::poll() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointFolder::wait() {
  if (saving_.valid()) saving_.get();
}

}  // namespace stoker
