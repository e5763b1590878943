#include "stoker/trainer/checkpoint.h"

#include "stoker/trainer/snapshot.h"

namespace stoker {
namespace {

constexpr int64_t kMaxStateBytes = 100'000'000;

/// Of everything but the checksum itself, and blind to spacing and the order of keys.
std::string checksum_of(Json state) {
  state.erase("checksum");
  return Crc32c().add(nlohmann::json(state).dump()).hex();
}

Json read_state(const fs::path& path) {
  if (!fs::exists(path)) throw DamagedCheckpoint("{} is missing", path.string());
  Json state = parse_json(read_file(path, kMaxStateBytes));
  if (!state.is_object()) throw DamagedCheckpoint("{} is cut short or not JSON", path.string());
  check_format_version(state, kFormatVersion, path);
  if (state["checksum"] != checksum_of(state)) throw DamagedCheckpoint("{} fails its checksum", path.string());
  return state;
}

void verify(const fs::path& path, const Json& expected) {
  if (!fs::exists(path)) throw DamagedCheckpoint("{} is missing", path.string());
  if (const uintmax_t size = fs::file_size(path); expected.at("bytes") != size) {
    throw DamagedCheckpoint("{} has {} bytes, not {}", path.string(), size, expected.at("bytes").dump());
  }
  if (expected.at("crc32c") != crc32c_of(path).hex()) throw DamagedCheckpoint("{} fails its checksum", path.string());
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

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)), state_(read_state(folder_ / kStateFile)) {
  for (const char* name : {kModelFile, kOptimizerFile}) verify(folder_ / name, state_.at("files").at(name));
}

std::string Checkpoint::fingerprint() const {
  return fmt::format("step-{}:{}", step(), state_.at("files").at(kModelFile).at("crc32c").get<std::string>());
}

}  // namespace stoker
