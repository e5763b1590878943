#pragma once

namespace stoker {

/// Registers meta kernels for the ATen operators that Stoker uses and that PyTorch implements for meta tensors only in
/// Python. Each allocates what the operator's CUDA kernel returns. Calling this again does nothing.
void register_shape_rules();

}  // namespace stoker
