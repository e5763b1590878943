#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <vector>

#include "stoker/base/scoped.h"

namespace stoker::nn {

/// While one of these exists, this thread's stock `torch::nn` layers run on Stoker's tuned CPU kernels: convolutions,
/// batch, group and layer norms, linear layers, pools and activation functions. Their images are then channels-last, so
/// a `view` that does not fit that order copies, as `reshape` does.
///
/// It works as autocast does, by turning on a dispatch key. Other threads and other code are not affected.
class StockKernels {
 public:
  /// The two sides of each `view` that had to copy, with their versions at that time.
  using CopiedViews = std::vector<std::pair<at::Tensor, int64_t>>;

  StockKernels();

  /// Whether either side of such a `view` has since been changed in place, which the other side has missed.
  bool has_missed_a_change() const;

 private:
  CopiedViews copied_;
  Scoped<CopiedViews*> current_{&copied_};
  c10::impl::ForceDispatchKeyGuard keys_;
};

}  // namespace stoker::nn
