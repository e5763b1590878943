#pragma once

#include <torch/nn/module.h>

#include <string>

namespace stoker {

/// Loads weights into a module from any source that `init.from` accepts: a run, a file, or a model on the hub. An
/// `Engine` trains from those weights, whether it is constructed before or after this call.
void load_weights(torch::nn::Module& module, const std::string& from);

}  // namespace stoker
