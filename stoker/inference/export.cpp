#include "stoker/inference/export.h"

#include "stoker/base/version.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/location.h"
#include "stoker/formats/own_folders.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/recipe/continuation.h"

namespace stoker {
namespace {

/// A hidden file in an export that lists the files that Stoker wrote, with their checksums. A file that is not listed,
/// or that has changed since, belongs to the user.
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

  /// Returns the earlier export's unchanged files, with their checksums.
  const std::map<std::string, std::string>& own() const { return own_; }

  /// Writes the manifest with the checksums of both the new files and the files that they replace. If the export is
  /// killed halfway, every file is then still recognised as Stoker's.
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
  // transformers would load these files in preference to the exported ones.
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
  const ExportFiles files =
      adapter_of(recipe.model.adapter())->export_files(recipe.write().json(), checkpoint.state().at("schema"));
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
    if (!checksums.contains(name)) fs::remove(folder / name);  // Remove files that only the earlier export had.
  }
  return names;
}

}  // namespace stoker
