#pragma once

#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

/// BERT's checkpoints as transformers reads and writes them.
namespace stoker::bert {

std::shared_ptr<const CheckpointAdapter> make_adapter();
ImportRules import_rules();

}  // namespace stoker::bert
