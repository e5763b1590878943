#include "stoker/kernels/policy.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <dnnl.hpp>

namespace stoker::kernels {
namespace {

bool onednn_may_use(dnnl::cpu_isa instructions) {
  static const auto kAllowed = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  return (kAllowed & static_cast<unsigned>(instructions)) == static_cast<unsigned>(instructions);
}

}  // namespace

std::string instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}

std::string libraries() {
  const dnnl::version_t* onednn = dnnl::version();
  return fmt::format("oneDNN {}.{}.{} and Highway {}.{}.{}", onednn->major, onednn->minor, onednn->patch, HWY_MAJOR,
                     HWY_MINOR, HWY_PATCH);
}

bool has_bf16_instructions() { return onednn_may_use(dnnl::cpu_isa::avx512_core_bf16); }

bool has_matrix_instructions() { return onednn_may_use(dnnl::cpu_isa::avx512_core_amx); }

void follow_instruction_limit() {
  if (!onednn_may_use(dnnl::cpu_isa::avx512_core)) hwy::DisableTargets(HWY_AVX3);
}

}  // namespace stoker::kernels
