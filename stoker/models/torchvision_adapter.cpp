#include "stoker/models/torchvision_adapter.h"

#include "stoker/base/embedded.h"
#include "stoker/models/checkpoint_adapter.h"

namespace stoker {
namespace {

class TorchvisionAdapter final : public CheckpointAdapter {
 public:
  explicit TorchvisionAdapter(std::string name) : name_(std::move(name)) {}

  bool recognizes(const ModelConfig& config) const override {
    return config.json.value("architecture", Json()) == name_;
  }

  void check(const ModelConfig& config, const Json& /*schema*/) const override {
    config.expect({{"global_pool", "avg"}}, "If these weights are for another kind of model, set model=auto");
  }

  ExportFiles export_files(const Json& recipe, const Json& schema) const override {
    ExportFiles files = CheckpointAdapter::export_files(recipe, schema);
    files["classifier.py"] = embedded_files().at("stoker/models/classifier.py");
    return files;
  }

 private:
  std::string name_;
};

}  // namespace

std::shared_ptr<const CheckpointAdapter> torchvision_adapter(std::string name) {
  return std::make_shared<TorchvisionAdapter>(std::move(name));
}

}  // namespace stoker
