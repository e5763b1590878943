#include "stoker/data/text/text_schema.h"
#include "stoker/formats/archive.h"
#include "stoker/formats/own_folders.h"
#include "stoker/models/exported/exported.h"

namespace stoker {
namespace {

/// An export has the run's copies of the archives, whose weights `model.safetensors` replaces.
class ExportedAdapter final : public CheckpointAdapter {
 public:
  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    ExportFiles files = CheckpointAdapter::export_files(recipe, schema);
    Json config = files.contains("config.json") ? parse_json(files["config.json"]) : Json::object();
    if (TextSchema::describes(schema)) describe_head(config, schema);
    Json& model = config["model"] = recipe.at("model");
    for (const std::string key : {"file", "eval_file"}) {
      if (!model.at(key).is_string() || model[key] == "none") continue;
      const std::string name = kept_program_name("model." + key);
      files[name] = read_file(model[key].get<std::string>(), kMaxDataFileBytes);
      model[key] = name;
    }
    model["checksum"] = "auto";
    files["config.json"] = dump(config, 2) + "\n";
    return files;
  }
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> ExportedOptions::adapter() { return std::make_shared<ExportedAdapter>(); }

}  // namespace stoker
