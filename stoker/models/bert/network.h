#pragma once

#include "stoker/models/bert/bert.h"

namespace stoker::bert {

/// Builds BERT's blocks. `options` must be complete.
std::unique_ptr<Model> build_network(const BertOptions& options, const Model::Context& context);

}  // namespace stoker::bert
