#include "stoker/kernels/policy.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <dnnl.hpp>

#include "stoker/kernels/cpu/simd/panels.h"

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

bool has_vnni_instructions() {
  const bool is_wide = simd::panel_kernels().lanes == 16;
  return onednn_may_use(is_wide ? dnnl::cpu_isa::avx512_core_vnni : dnnl::cpu_isa::avx2_vnni);
}

bool has_fast_int16() {
#ifdef __x86_64__
  // Without VNNI, a multiplication and an addition take the place of two fused multiply-adds. That needs four vector
  // units to gain, as Zen 3 has. With Intel's three, rounding the operands uses up the gain.
  return has_vnni_instructions() || (instruction_set() == "AVX2" && __builtin_cpu_is("amdfam19h"));
#else
  return false;
#endif
}

void follow_instruction_limit() {
  if (!onednn_may_use(dnnl::cpu_isa::avx512_core)) hwy::DisableTargets(HWY_AVX3);
}

}  // namespace stoker::kernels
