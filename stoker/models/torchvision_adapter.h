#pragma once

#include <memory>
#include <string>

namespace stoker {

class CheckpointAdapter;

/// Returns the adapter of the convolutional network `name`. It recognises timm's model of that name, and adds to an
/// export the script `classifier.py`, which builds the network with torch and torchvision.
std::shared_ptr<const CheckpointAdapter> torchvision_adapter(std::string name);

}  // namespace stoker
