// The program that NVRTC compiles for one kernel. Its command line defines KERNEL, TYPE, PACK and ENTRY, which is the
// name that profilers show.
#include "stoker/kernels/gpu/cuda/intrinsics.cuh"
#include "stoker/kernels/gpu/cuda/kernels.h"

namespace stoker::kernels::gpu::cuda {

extern "C" __global__ void __launch_bounds__(kThreadsInABlock, 4) ENTRY(const KERNEL kernel) {
  kernel.run<TYPE, PACK>();
}

}  // namespace stoker::kernels::gpu::cuda
