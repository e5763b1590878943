// Gives the simulated GPU the rules of CUDA's autocast, which differ from those of the CPU's.
#include <ATen/autocast_mode.h>

#include <span>

#include "tests/support/simulated_gpu/internal.h"

namespace stoker::test::simulated_gpu {
namespace {

template <bool kToHalf>
void cast_arguments(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const at::ScalarType type = kToHalf ? at::autocast::get_autocast_dtype(kType) : at::kFloat;
  for (c10::IValue& value : std::span(*stack).last(op.schema().arguments().size())) {
    if (value.isTensor()) value = at::autocast::cached_cast(type, value.toTensor(), kType);
    if (value.isTensorList()) value = at::autocast::cached_cast(type, value.toTensorVector(), kType);
  }
  op.callBoxed(stack);
}

}  // namespace

void register_autocast() {
  constexpr c10::DispatchKey kKey = c10::DispatchKey::AutocastPrivateUse1;
  static torch::Library others(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
  others.fallback(torch::CppFunction::makeFallthrough());

  static torch::Library library(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
#define STOKER_OPERATOR_NAME(name, ...) #name __VA_OPT__("." #__VA_ARGS__),
  // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): the macro joins a name and an overload.
  for (const char* name : {AT_FORALL_LOWER_PRECISION_FP(STOKER_OPERATOR_NAME)})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_arguments<true>>());
  // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): the macro joins a name and an overload.
  for (const char* name : {AT_FORALL_FP32(STOKER_OPERATOR_NAME) AT_FORALL_FP32_SET_OPT_DTYPE(STOKER_OPERATOR_NAME)})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_arguments<false>>());
#undef STOKER_OPERATOR_NAME
}

}  // namespace stoker::test::simulated_gpu
