#pragma once

#include "stoker/models/own_module.h"

namespace stoker {

/// Runs a user's module, with its stock layers on the tuned kernels unless that would change its results.
///
/// Those kernels return channels-last images, so some of the module's `view` calls have to copy. A pass that writes
/// through such a view is repeated on LibTorch's kernels, which the module then keeps. Code that reads raw pointers
/// cannot be watched, so the first batch is also run both ways, and the outputs are compared.
class StockRunner {
 public:
  StockRunner(std::shared_ptr<torch::nn::Module> module, std::shared_ptr<OwnModule::Forward> forward);

  Tensors operator()(Tensors inputs);

 private:
  /// Returns the outputs on the tuned kernels. If the module cannot run on them, it returns nothing, and leaves the
  /// module as it was.
  std::optional<Tensors> run_tuned(const Tensors& inputs) const;
  bool gives_same_results(const Tensors& inputs) const;

  std::shared_ptr<torch::nn::Module> module_;
  std::shared_ptr<OwnModule::Forward> forward_;
  bool may_tune_;
  bool has_compared_ = false;
};

}  // namespace stoker
