#pragma once

#include "stoker/models/checkpoint_adapter.h"
#include "stoker/models/model.h"

namespace stoker::llama {

std::shared_ptr<const CheckpointAdapter> make_adapter();
/// Returns the rules for the files of transformers. With `is_tied`, a copy of the embedding table as the head is
/// ignored.
ImportRules import_rules(bool is_tied);

}  // namespace stoker::llama
