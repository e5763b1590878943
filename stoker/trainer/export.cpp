// `export_model` of saved_run.h.
#include "stoker/base/version.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/location.h"
#include "stoker/formats/own_folders.h"
#include "stoker/trainer/continuation.h"
#include "stoker/trainer/saved_run.h"

namespace stoker {
namespace {

/// An export's hidden list of the files that Stoker wrote, with their checksums. A file that is not on it, or that has
/// been changed since, is the user's.
class Manifest {
 public:
  explicit Manifest(fs::path folder) : folder_(std::move(folder)) {
    const Json listed =
        fs::exists(folder_ / kExportFile) ? read_json_object(folder_ / kExportFile).value("files", Json()) : Json();
    for (const auto& [name, checksums] : listed.items()) {
      const fs::path path = folder_ / name;
      if (path.filename() != name || !fs::is_regular_file(path)) continue;
      const std::string found = crc32c_of(path).hex();
      for (const Json& checksum : checksums) {
        if (checksum == found) own_[name] = found;
      }
    }
  }

  /// The earlier export's unchanged files, with their checksums.
  const std::map<std::string, std::string>& own() const { return own_; }

  /// Lists the files that are about to be written together with those that they replace, so that a kill in between
  /// leaves every file known.
  void announce(const std::map<std::string, std::string>& checksums) const {
    Json files = Json::object();
    for (const auto* list : {&own_, &checksums}) {
      for (const auto& [name, checksum] : *list) files[name].push_back(checksum);
    }
    write_file_atomically(folder_ / kExportFile, dump({{"stoker_version", version()}, {"files", files}}, 2) + "\n");
  }

 private:
  fs::path folder_;
  std::map<std::string, std::string> own_;
};

void refuse_foreign_files(const fs::path& folder, std::vector<std::string> names, const Manifest& earlier) {
  // transformers would load these instead of ours.
  names.insert(names.end(),
               {"tokenizer.json", "added_tokens.json", "model.safetensors.index.json", "pytorch_model.bin"});
  for (const std::string& name : names) {
    if (fs::exists(fs::symlink_status(folder / name)) && !earlier.own().contains(name)) {
      throw InputError(
          "{} is in the way: Stoker has no record of writing it, or it was changed since. Move it, or choose another "
          "folder",
          (folder / name).string());
    }
  }
}

}  // namespace

std::vector<std::string> export_model(const Checkpoint& checkpoint, const fs::path& folder, const Registry& registry) {
  const Recipe recipe = recipe_of(checkpoint, registry);
  const auto files = recipe.task.build({checkpoint.state().at("schema")})->export_files(recipe.write().json());
  std::vector<std::string> names{Checkpoint::kModelFile};
  std::map<std::string, std::string> checksums{
      {Checkpoint::kModelFile, checkpoint.state().at("files").at(Checkpoint::kModelFile).at("crc32c")}};
  for (const auto& [name, contents] : files) checksums[names.emplace_back(name)] = Crc32c().add(contents).hex();

  const Manifest earlier(folder);
  refuse_foreign_files(folder, names, earlier);
  make_folder(folder);
  earlier.announce(checksums);
  Staged weights(folder / Checkpoint::kModelFile);
  File copy = File::create(weights.path());
  checkpoint.model_file()->stream([&](std::string_view piece) { copy.write(piece); });
  copy.sync();
  weights.publish();
  for (const auto& [name, contents] : files) write_file_atomically(folder / name, contents);
  for (const auto& [name, checksum] : earlier.own()) {
    if (!checksums.contains(name)) fs::remove(folder / name);  // It belonged to the other model.
  }
  return names;
}

}  // namespace stoker
