#pragma once

#include "stoker/data/images/image.h"
#include "stoker/models/vit/vit.h"

namespace stoker::vit {

/// Builds ViT's blocks for images that have `grid` patches. `options` must be complete.
std::unique_ptr<Model> build_network(const VitOptions& options, const ImageSchema& images, Size grid,
                                     const Group& tensor);

}  // namespace stoker::vit
