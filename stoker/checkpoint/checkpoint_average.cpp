#include "stoker/checkpoint/checkpoint_average.h"

#include "stoker/base/log.h"
#include "stoker/formats/own_folders.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {
namespace {

constexpr auto kMembersKey = "average_of";

NamedTensors mean_weights(const std::vector<Checkpoint>& members) {
  NamedTensors means;
  const SafetensorsReader newest(members.front().model_file());
  for (const TensorEntry& entry : newest.entries()) means.emplace_back(entry.name, load_tensor(newest, entry));
  for (size_t i = 1; i < members.size(); ++i) {
    const SafetensorsReader file(members[i].model_file());
    for (const auto& [name, mean] : means) {
      const TensorEntry* entry = file.find(name);
      if (entry == nullptr || mean.sizes() != entry->shape)
        throw InputError("{} is of another model than the later checkpoints; remove it", members[i].folder().string());
      if (mean.is_floating_point())
        update_running_mean(mean, load_tensor(file, *entry), 1 / static_cast<double>(i + 1));
    }
  }
  return means;
}

bool holds_average(const fs::path& path, const Json& fingerprints) {
  try {
    return Checkpoint(path).state().value(kMembersKey, Json()) == fingerprints;
  } catch (const DamagedCheckpoint&) {
    return false;
  }
}

}  // namespace

Checkpoint average_checkpoints(const CheckpointFolder& folder, int64_t count) {
  const std::vector<Checkpoint> members = folder.newest(count, /*with_autosaves=*/false);
  if (std::ssize(members) < count) {
    throw InputError(
        "{} has {} checkpoints of steps, so {} cannot be averaged; ask for fewer, or train with a higher "
        "checkpoint.keep",
        folder.path().string(), members.size(), count);
  }
  Json fingerprints = Json::array();
  for (const Checkpoint& member : members) fingerprints.push_back(member.fingerprint());
  const fs::path path = folder.path() / fmt::format("average-{}-{}", members.back().step(), members.front().step());
  if (holds_average(path, fingerprints)) return Checkpoint(path);

  // All ranks get here at the same time. The first to take the lock writes the average, and the others reuse it.
  const File lock = File::append(folder.path() / kLockFile, 0);
  while (!lock.lock(/*seconds=*/60)) log::info("waiting for another process to write {}", path.string());
  if (!holds_average(path, fingerprints)) {
    Snapshot snapshot{.model = TensorStream::of(mean_weights(members)),
                      .optimizer = TensorStream::of({}),
                      .state = members.front().state()};
    snapshot.state[kMembersKey] = fingerprints;
    snapshot.state.erase("evaluation");  // It describes the newest checkpoint, not the average.
    snapshot.write(path);
  }
  return Checkpoint(path);
}

}  // namespace stoker
