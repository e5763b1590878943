#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace stoker::nn {

/// While one of these exists, this thread's stock `torch::nn` layers run on Stoker's tuned CPU kernels: convolutions,
/// batch, group and layer norms, linear layers, pools and activation functions. Their images are then channels-last, so
/// a `view` that does not fit that order copies, as `reshape` does.
///
/// It works as autocast does, by turning on a dispatch key. Other threads and other code are not affected.
class StockKernels {
 public:
  StockKernels();

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
};

}  // namespace stoker::nn
