#include "stoker/kernels/backend.h"

#include <hwy/targets.h>

#include <utility>

namespace stoker::kernels {
namespace {

thread_local Backend current = Backend::kTuned;

}  // namespace

BackendScope::BackendScope(Backend backend) : previous_(std::exchange(current, backend)) {}

BackendScope::~BackendScope() { current = previous_; }

bool runs_tuned(const at::Tensor& input) {
  return current == Backend::kTuned && input.is_cpu() && input.scalar_type() == at::kFloat && input.numel() > 0;
}

std::string instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}

}  // namespace stoker::kernels
