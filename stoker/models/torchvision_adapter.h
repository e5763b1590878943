#pragma once

#include "stoker/models/checkpoint_adapter.h"

namespace stoker {

/// The adapter of a convolutional network with torchvision's parameter names. It reads timm's `config.json`, and its
/// export has a Python file that loads the weights.
class TorchvisionAdapter : public CheckpointAdapter {
 public:
  explicit TorchvisionAdapter(std::string architecture) : architecture_(std::move(architecture)) {}

  bool recognizes(const ModelConfig& config) const override;
  void check(const ModelConfig& config, const Json& schema) const override;
  ExportFiles export_files(const Json& recipe, const Json& schema) const override;

 private:
  std::string architecture_;
};

inline std::shared_ptr<const CheckpointAdapter> torchvision_adapter(std::string architecture) {
  return std::make_shared<TorchvisionAdapter>(std::move(architecture));
}

}  // namespace stoker
