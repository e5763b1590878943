#include <cuda_runtime_api.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include <cstdlib>

#include "stoker/comm/nccl.h"

void stoker_nccl(const stoker::CommunicatorOptions& options, stoker::GpuBackend& backend) {
  // This has NCCL start the kernels of different communicators in the order of the host's calls. With a driver from
  // before CUDA 12.3, it would also run them one at a time, and two stages that both send before they receive would
  // hang.
  if (int driver = 0; ::cudaDriverGetVersion(&driver) == cudaSuccess && driver >= 12030)
    ::setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/0);
  // The store carries one id from rank 0, so a large job must not ask several ranks for one.
  ::setenv("TORCH_NCCL_RANKS_PER_ROOT", "1000000", /*replace=*/1);
  // Each pipeline route has its own communicator, so the warning that its sends are serialised does not apply.
  ::setenv("TORCH_NCCL_SHOW_EAGER_INIT_P2P_SERIALIZATION_WARNING", "0", /*replace=*/0);

  const auto settings = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  settings->timeout = options.timeout;
  backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(options.store, options.rank, options.size, settings);
  backend->setBoundDeviceId(options.device);
  backend->eagerConnectSingleDevice(options.device);
}
