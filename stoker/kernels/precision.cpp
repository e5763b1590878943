#include "stoker/kernels/precision.h"

#include "stoker/kernels/op.h"
#include "stoker/kernels/policy.h"

namespace stoker::kernels {
namespace {

class Cast final : public Op {
 public:
  explicit Cast(at::Tensor result) : Op("cast"), result_(std::move(result)) {}

  at::Tensor forward(const Tensors& /*inputs*/, Tensors& /*saved*/) override { return std::move(result_); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {to_fp32(gradient)}; }

 private:
  at::Tensor result_;
};

bool is_usable_as_it_is(const Weight& parameter, const at::Tensor& x) {
  return !parameter.defined() || (parameter.tensor().dtype() == x.dtype() && !parameter.has_only_half_copy());
}

}  // namespace

at::Tensor to_half(const at::Tensor& x) {
  const auto& half = Scoped<Policy>::current().half;
  return half && x.defined() ? x.to(*half) : x;
}

at::Tensor cast_parameter(const Weight& parameter, const at::Tensor& x) {
  if (is_usable_as_it_is(parameter, x)) return parameter.tensor();
  return apply(c10::make_intrusive<Cast>(parameter.as(x.scalar_type())), {parameter.tensor()});
}

at::Tensor round_parameter(const Weight& parameter, const at::Tensor& x) {
  if (is_usable_as_it_is(parameter, x)) return to_fp32(parameter.tensor());
  return apply(c10::make_intrusive<Cast>(to_fp32(parameter.as(x.scalar_type()))), {parameter.tensor()});
}

}  // namespace stoker::kernels
