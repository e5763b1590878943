#pragma once

#include "stoker/models/transformer/transformer.h"

namespace stoker::transformer {

/// Builds the encoder-decoder's blocks. `options` must be complete.
std::unique_ptr<Model> build_network(const TransformerOptions& options, const Model::Context& context);

}  // namespace stoker::transformer
