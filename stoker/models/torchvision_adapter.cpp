#include "stoker/models/torchvision_adapter.h"

#include "stoker/base/embedded.h"

namespace stoker {

bool TorchvisionAdapter::recognizes(const ModelConfig& config) const {
  return config.json.value("architecture", Json()) == architecture_;
}

void TorchvisionAdapter::check(const ModelConfig& config, const Json& /*schema*/) const {
  config.expect({{"global_pool", "avg"}}, "If these weights are for another kind of model, set model=auto");
}

ExportFiles TorchvisionAdapter::export_files(const Json& recipe, const Json& schema) const {
  ExportFiles files = CheckpointAdapter::export_files(recipe, schema);
  files["classifier.py"] = embedded_files().at("stoker/models/classifier.py");
  return files;
}

}  // namespace stoker
