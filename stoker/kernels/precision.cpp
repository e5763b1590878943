#include "stoker/kernels/precision.h"

#include "stoker/kernels/op.h"
#include "stoker/kernels/policy.h"

namespace stoker::kernels {
namespace {

class Cast final : public Op {
 public:
  explicit Cast(at::Tensor result) : Op("cast"), result_(std::move(result)) {}

  at::Tensor forward(const Tensors& /*inputs*/, Tensors& /*saved*/) override { return std::move(result_); }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {widened(gradient)}; }

 private:
  at::Tensor result_;
};

}  // namespace

at::Tensor lowered(const at::Tensor& x) {
  const auto& half = Scoped<Policy>::current().half;
  return half && x.defined() ? x.to(*half) : x;
}

at::Tensor rounded(const at::Tensor& parameter, const at::Tensor& x) {
  if (!parameter.defined() || parameter.dtype() == x.dtype()) return parameter;
  const Policy& policy = Scoped<Policy>::current();
  const at::Tensor& copy = policy.rounded_masters;
  if (copy.defined() && copy.dtype() == x.dtype() && parameter.is_alias_of(policy.masters))
    return copy.as_strided(parameter.sizes(), parameter.strides(), parameter.storage_offset()).detach();
  return parameter.detach().to(x.dtype());
}

at::Tensor cast_parameter(const at::Tensor& parameter, const at::Tensor& x) {
  if (!parameter.defined() || parameter.dtype() == x.dtype()) return parameter;
  return apply(c10::make_intrusive<Cast>(rounded(parameter, x)), {parameter});
}

}  // namespace stoker::kernels
