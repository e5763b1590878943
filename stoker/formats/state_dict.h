#pragma once

#include "stoker/formats/tensor_reader.h"

namespace stoker {

/// What `torch.save` wrote of a dict of plain tensors, in its zip format or the one before it. The dict may also stand
/// under `state_dict`, `model_state_dict` or `model` in a larger one. Nothing in the file is run; see `Pickle`.
std::unique_ptr<TensorReader> open_state_dict(const fs::path& path);

}  // namespace stoker
