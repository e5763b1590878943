#pragma once

#include "stoker/data/images/image.h"
#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

/// ViT's checkpoints as transformers and timm write them.
namespace stoker::vit {

std::shared_ptr<const CheckpointAdapter> make_adapter();

/// Returns the rules for a model whose images have `grid` patches. They take either library's tensor names, and resize
/// a position table that was trained for another grid.
ImportRules import_rules(Size grid, int64_t patch_size);

}  // namespace stoker::vit
