#include "stoker/kernels/tap.h"

#include "stoker/base/scoped.h"
#include "stoker/kernels/policy.h"

namespace stoker::kernels {

bool is_tapped(const at::Tensor& weight, Role role) {
  const Tap* tap = Scoped<Policy>::current().tap;
  return tap != nullptr && at::GradMode::is_enabled() && tap->wants(weight, role);
}

at::Tensor tapped(at::Tensor result, Use use, std::optional<Range> columns) {
  if (!is_tapped(use.weight, use.role)) return result;
  use.input = use.input.detach();
  // A GPU's backward pass runs on another thread, which has no policy.
  result.register_hook([tap = Scoped<Policy>::current().tap, use = std::make_shared<Use>(std::move(use)),
                        columns](const at::Tensor& gradient) {
    if (gradient.defined()) tap->hear(*use, columns ? gradient.narrow(-1, columns->begin, columns->size()) : gradient);
    use->input.reset();  // The hook lives as long as the whole graph.
  });
  return result;
}

}  // namespace stoker::kernels
