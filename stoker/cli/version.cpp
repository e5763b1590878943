#include <torch/version.h>

#include "stoker/base/version.h"
#include "stoker/cli/commands.h"
#include "stoker/comm/communicator.h"
#include "stoker/comm/job.h"
#include "stoker/kernels/policy.h"
#include "stoker/runtime/device.h"

namespace stoker::cli {

std::string describe_build() {
  kernels::follow_instruction_limit();
  std::string cuda = at::detail::getCUDAHooks().isBuilt() ? "no GPU was found" : "not in this LibTorch";
  if (at::hasCUDA()) cuda = fmt::format("{} GPUs, {} NCCL", gpu_count(), has_nccl() ? "with" : "without");
  return fmt::format("stoker {}\nLibTorch {}\nCPU kernels: {}{}, on {}\nranks: {}\nCUDA: {}", version(), TORCH_VERSION,
                     kernels::instruction_set(), kernels::has_bf16_instructions() ? " with bf16" : "",
                     kernels::libraries(), Job::library(), cuda);
}

}  // namespace stoker::cli
