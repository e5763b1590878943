#include "stoker/runtime/rehearsal.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include "stoker/runtime/allocator.h"

namespace stoker {
namespace {

thread_local bool is_rehearsing = false;

/// The shape rules of the ATen operations that we use and LibTorch has only in Python.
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

Rehearsal::Rehearsal() {
  static const torch::Library kRules = missing_shape_rules();
  install_caching_allocator();
  is_rehearsing = true;
}

Rehearsal::~Rehearsal() { is_rehearsing = false; }

c10::Device Rehearsal::device() { return is_rehearsing ? c10::kMeta : c10::kCPU; }

}  // namespace stoker
