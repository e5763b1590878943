#include "stoker/inference/export_folder.h"

#include "stoker/base/version.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/location.h"
#include "stoker/formats/own_folders.h"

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
      if (!is_plain_relative_path(name) || !fs::is_regular_file(path)) continue;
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
  if (names.front() != kGgufFile) {
    names.insert(names.end(), {"tokenizer.json", "added_tokens.json", "chat_template.jinja", "adapter_config.json",
                               "config.json", "model.safetensors.index.json", "pytorch_model.bin", "modules.json"});
  }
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

std::vector<std::string> write_export(const ExportContents& contents, const fs::path& folder) {
  std::vector<std::string> names{contents.weights_name};
  std::map<std::string, std::string> checksums;
  for (const auto& [name, text] : contents.others) checksums[names.emplace_back(name)] = Crc32c().add(text).hex();

  const Manifest earlier(folder);
  refuse_foreign_files(folder, names, earlier);
  make_folder(folder);
  Staged weights(folder / contents.weights_name);
  contents.write_weights(weights.path());
  checksums[contents.weights_name] = crc32c_of(weights.path()).hex();
  earlier.announce(checksums);
  weights.publish();
  for (const auto& [name, text] : contents.others) {
    make_folder((folder / name).parent_path());
    write_file_atomically(folder / name, text);
  }
  for (const auto& [name, checksum] : earlier.own()) {
    if (!checksums.contains(name) && name != kGgufFile && contents.weights_name != kGgufFile) fs::remove(folder / name);
  }
  return names;
}

}  // namespace stoker
