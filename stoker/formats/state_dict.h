#pragma once

#include "stoker/formats/tensor_reader.h"

namespace stoker {

/// Opens a dict of plain tensors that `torch.save` wrote, in its zip format or the legacy one. The dict may also be
/// nested in a larger one, under `state_dict`, `model_state_dict` or `model`. No code in the file is run; see `Pickle`.
std::unique_ptr<TensorReader> open_state_dict(const fs::path& path);

}  // namespace stoker
