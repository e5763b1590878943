#include "stoker/kernels/checks.h"

#include <fmt/ranges.h>

#include "stoker/base/error.h"
#include "stoker/kernels/precision.h"

namespace stoker::kernels {

void expect(std::string_view op, std::string_view name, const at::Tensor& tensor, at::IntArrayRef shape,
            const at::TensorOptions& options) {
  if (!tensor.defined()) return;
  if (tensor.sizes() == shape && tensor.dtype() == options.dtype() && tensor.device() == options.device()) return;
  throw Error("{}: {} must be {} {} on {}; got {} {} on {}", op, name, options.dtype().name(), shape.vec(),
              options.device().str(), tensor.dtype().name(), tensor.sizes().vec(), tensor.device().str());
}

void expect_weight(std::string_view op, const Weight& weight, at::IntArrayRef shape, const at::Tensor& x) {
  const std::array types{full_type(x), at::kBFloat16, at::kChar};
  expect(op, "the weight", weight.tensor(), shape, x.options().dtype(types.at(static_cast<size_t>(weight.storage()))));
}

at::TensorOptions parameters_for(const at::Tensor& x) { return x.options().dtype(full_type(x)); }

void prepare_epilogue(std::string_view op, const at::Tensor& x, NormEpilogue& epilogue) {
  if (epilogue.residual.defined()) epilogue.residual = epilogue.residual.to(x.dtype());
  expect(op, "the weight", epilogue.weight, {x.size(1)}, parameters_for(x));
  expect(op, "the bias", epilogue.bias, {x.size(1)}, parameters_for(x));
  expect(op, "the residual", epilogue.residual, x.sizes(), x.options());
  if (Scoped<Policy>::current().fp32_norms) return;
  epilogue.weight = to_fp32(cast_parameter(epilogue.weight, x));
  epilogue.bias = to_fp32(cast_parameter(epilogue.bias, x));
}

}  // namespace stoker::kernels
