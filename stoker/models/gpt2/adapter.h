#pragma once

#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker::gpt2 {

std::shared_ptr<const CheckpointAdapter> make_adapter();
/// Returns the rules for the files of transformers.
ImportRules import_rules();

}  // namespace stoker::gpt2
