#pragma once

#include "stoker/models/resnet/resnet.h"

namespace stoker::resnet {

/// Returns the adapter of the ResNet that has this `name` in torchvision and timm. It also reads transformers' ResNet
/// of the same depth.
std::shared_ptr<const CheckpointAdapter> make_adapter(const std::string& name, const ResNetOptions& options);

/// Maps the name of a tensor in transformers' ResNet to that in torchvision's, and leaves any other name as it is.
std::string torchvision_name(const std::string& name);

}  // namespace stoker::resnet
