#pragma once

#include "stoker/kernels/gpu/launch.h"

namespace stoker::kernels::gpu {

/// The `Launcher` for CUDA. It compiles an instance of a kernel at its first launch, with the NVRTC that LibTorch for
/// CUDA comes with.
void launch_with_nvrtc(const Grid& grid, const std::type_info& kernel, const void* arguments);

}  // namespace stoker::kernels::gpu
