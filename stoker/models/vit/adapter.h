#pragma once

#include "stoker/data/images/image.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/vit/vit.h"

/// ViT's checkpoints as transformers and timm write them.
namespace stoker::vit {

std::shared_ptr<const CheckpointAdapter> make_adapter();

/// Returns the rules for a model whose images have `grid` patches. They take either library's tensor names, and resize
/// a position table that was trained for another grid.
ImportRules import_rules(const VitOptions& options, Size grid);

}  // namespace stoker::vit
