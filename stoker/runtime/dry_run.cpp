#include "stoker/runtime/dry_run.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include "stoker/runtime/allocator.h"

namespace stoker {
namespace {

thread_local bool is_dry_run = false;

/// Registers meta kernels for the ATen operations that we use and that PyTorch implements for meta only in Python.
torch::Library missing_shape_rules() {
  torch::Library rules(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__);
  rules.impl("flip", [](const at::Tensor& x, at::IntArrayRef /*dimensions*/) { return at::empty_like(x); });
  rules.impl("_adaptive_avg_pool2d", [](const at::Tensor& x, c10::SymIntArrayRef size) {
    return at::empty_symint({x.size(0), x.size(1), size[0], size[1]}, x.options(), x.suggest_memory_format());
  });
  rules.impl("_adaptive_avg_pool2d_backward",
             [](const at::Tensor& /*gradient*/, const at::Tensor& x) { return at::empty_like(x); });
  rules.impl("relu", [](const at::Tensor& x) { return at::empty_like(x); });
  return rules;
}

}  // namespace

DryRun::DryRun() {
  static const torch::Library kRules = missing_shape_rules();
  install_caching_allocator();
  is_dry_run = true;
}

DryRun::~DryRun() { is_dry_run = false; }

c10::Device DryRun::device() { return is_dry_run ? c10::kMeta : c10::kCPU; }

}  // namespace stoker
