#pragma once

#include "stoker/models/gpt2/gpt2.h"

namespace stoker::gpt2 {

/// Builds the blocks. `options` must be complete.
std::unique_ptr<Model> build_network(const Gpt2Options& options, const Model::Context& context);

}  // namespace stoker::gpt2
