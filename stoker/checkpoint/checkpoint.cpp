#include "stoker/checkpoint/checkpoint.h"

#include "stoker/base/text.h"
#include "stoker/checkpoint/migration.h"
#include "stoker/checkpoint/snapshot.h"
#include "stoker/formats/own_folders.h"

namespace stoker {
namespace {

constexpr int64_t kMaxStateBytes = 100'000'000;

/// Returns the checksum of `state` without its "checksum" key. Whitespace and the order of keys do not affect it.
std::string checksum_of(Json state) {
  state.erase("checksum");
  return Crc32c().add(nlohmann::json(state).dump()).hex();
}

std::shared_ptr<const File> open_member(const fs::path& path) {
  try {
    return std::make_shared<File>(File::open(path));
  } catch (const InputError&) {
    if (fs::exists(path)) throw;
    throw DamagedCheckpoint("{} is missing", path.string());
  }
}

Json state_in(const File& file) {
  Json state = parse_json(file.read_up_to(0, kMaxStateBytes));
  if (!state.is_object()) throw DamagedCheckpoint("{} is cut short or not JSON", file.path().string());
  check_format_version(state, kFormatVersion, file.path());
  if (state["checksum"] != checksum_of(state)) throw DamagedCheckpoint("{} fails its checksum", file.path().string());
  migrate_state(state);
  return state;
}

void verify(const File& file, const Json& state) {
  const Json& expected = state.at("files").at(file.path().filename().string());
  if (expected.at("bytes") != file.size())
    throw DamagedCheckpoint("{} has {} bytes, not {}", file.path().string(), file.size(), expected.at("bytes").dump());
  if (expected.at("crc32c") != crc32c_of(file).hex())
    throw DamagedCheckpoint("{} fails its checksum", file.path().string());
}

}  // namespace

void Snapshot::write(const fs::path& folder) const {
  Staged staged(folder);
  make_folder(staged.path());
  Json document = {{"format_version", kFormatVersion}};
  document.update(state);
  for (const auto& [name, tensors] :
       {std::pair{Checkpoint::kModelFile, &model}, {Checkpoint::kOptimizerFile, &optimizer}}) {
    const Crc32c checksum = write_tensors(staged.path() / name, *tensors);
    document["files"][name] = {{"bytes", fs::file_size(staged.path() / name)}, {"crc32c", checksum.hex()}};
  }
  document["checksum"] = checksum_of(document);
  File file = File::create(staged.path() / Checkpoint::kStateFile);
  file.write(document.dump(2) + "\n");
  file.sync();
  staged.publish();
}

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  if (const fs::path note = folder_.parent_path() / kWeightsRemovedFile; fs::exists(note))
    throw InputError("{} has no weights. {}", folder_.string(), trim(read_file(note, 1000)));
  std::shared_ptr<const File> state_file;
  do {  // Retry if the folder was replaced while its files were being opened, since they could be from two checkpoints.
    state_file = open_member(folder_ / kStateFile);
    state_ = state_in(*state_file);
    model_file_ = open_member(folder_ / kModelFile);
    optimizer_file_ = open_member(folder_ / kOptimizerFile);
  } while (!state_file->is_still_at_path());
  verify(*model_file_, state_);
  verify(*optimizer_file_, state_);
}

Json Checkpoint::read_state(const fs::path& folder) { return state_in(*open_member(folder / kStateFile)); }

std::string Checkpoint::fingerprint() const {
  return fmt::format("step-{}:{}", step(), state_.at("files").at(kModelFile).at("crc32c").get<std::string>());
}

}  // namespace stoker
