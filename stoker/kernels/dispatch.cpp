#include "stoker/kernels/dispatch.h"

namespace stoker::kernels {

const KernelTable& kernels_for(const at::TensorOptions& options) {
  // A dry run on meta tensors measures the CPU's kernels. LibTorch lacks shape rules for much of the reference.
  if (options.device().is_meta()) return cpu::kernels();
  if (Scoped<Policy>::current().backend == Backend::kAten) return aten::kernels();
  if (options.device().is_cpu() && (options.dtype() == at::kFloat || options.dtype() == at::kBFloat16))
    return cpu::kernels();
  return aten::kernels();
}

const KernelTable& kernels_for(const at::Tensor& input) {
  return input.numel() == 0 ? aten::kernels() : kernels_for(input.options());
}

bool is_tuned_for(const at::TensorOptions& options) { return &kernels_for(options) != &aten::kernels(); }

}  // namespace stoker::kernels
