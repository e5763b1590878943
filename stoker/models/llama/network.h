#pragma once

#include "stoker/models/llama/llama.h"

namespace stoker::llama {

/// Builds the blocks. `options` must be complete.
std::unique_ptr<Model> build_network(const LlamaOptions& options, const Model::Context& context);

}  // namespace stoker::llama
