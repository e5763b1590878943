#pragma once

#include "stoker/models/bert/structure.h"

namespace stoker::bert {

/// Returns the adapter for the configurations of transformers and sentence-transformers.
std::shared_ptr<const CheckpointAdapter> make_adapter();

ImportRules import_rules(const Structure& structure);

}  // namespace stoker::bert
