#include "stoker/trainer/checkpoint_folder.h"

#include <chrono>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/base/trace.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/threads.h"

namespace stoker {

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
  const std::vector<Checkpoint> found = newest(1);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<Checkpoint> CheckpointFolder::newest(int64_t count) const {
  const auto candidates = steps();
  std::vector<Checkpoint> found;
  for (const auto& [step, path] : candidates) {
    try {
      if (std::ssize(found) < count) found.emplace_back(path);
    } catch (const DamagedCheckpoint& damage) {
      log::warn("skipping the damaged checkpoint {}: {}", step_name(step), damage.what());
    }
  }
  if (candidates.empty() || !found.empty()) return found;
  throw InputError("every checkpoint in {} is damaged; restore one from a copy, or train anew with --fresh",
                   path_.string());
}

void CheckpointFolder::tidy(int64_t step) const {
  make_folder(path_);
  Staged::recover(path_);
  for (const auto& [later, path] : steps()) {
    if (later > step) fs::rename(path, unused_path(path_ / ("damaged-" + std::to_string(later))));
  }
}

void CheckpointFolder::write(const Snapshot& snapshot, const std::vector<std::string>& names,
                             std::optional<int64_t> keep) const {
  const trace::Span span("write checkpoint");
  const Scoped accounting(Accounting{.counts = false});
  try {
    for (const std::string& name : names) {
      snapshot.write(path_ / name);
      log::write(log::Level::kFileOnly, "saved " + name);
    }
    int64_t seen = 0;
    for (const auto& [step, path] : steps()) {
      if (keep && ++seen > *keep) remove_atomically(path);
    }
  } catch (const std::exception& error) {
    throw Error("saving a checkpoint failed, and the earlier ones are intact: {}", error.what());
  }
}

void CheckpointFolder::save(Snapshot snapshot, std::vector<std::string> names, std::optional<int64_t> keep) {
  wait();
  saving_ =
      std::async(std::launch::async, [this, snapshot = std::move(snapshot), names = std::move(names), keep]() mutable {
        work_alone();
        write(std::exchange(snapshot, {}), names, keep);  // Freed when written, not when someone next waits.
      });
}

void CheckpointFolder::poll() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointFolder::wait() {
  if (saving_.valid()) saving_.get();
}

}  // namespace stoker
