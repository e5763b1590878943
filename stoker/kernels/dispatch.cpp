#include "stoker/kernels/dispatch.h"

namespace stoker::kernels {

const KernelTable& kernels_for(const at::TensorOptions& options) {
  const Policy& policy = Scoped<Policy>::current();
  // A dry run on meta tensors measures the tuned kernels. LibTorch lacks shape rules for much of the reference.
  if (options.device().is_meta()) return policy.dry_runs_gpu ? gpu::kernels() : cpu::kernels();
  if (policy.backend == Backend::kAten) return aten::kernels();
  if (!options.device().is_cpu()) return gpu::kernels();
  return options.dtype() == at::kFloat || options.dtype() == at::kBFloat16 ? cpu::kernels() : aten::kernels();
}

const KernelTable& kernels_for(const at::Tensor& input) {
  return input.numel() == 0 ? aten::kernels() : kernels_for(input.options());
}

bool is_tuned_for(const at::TensorOptions& options) { return &kernels_for(options) != &aten::kernels(); }

}  // namespace stoker::kernels
