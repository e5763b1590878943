#pragma once

#include "stoker/kernels/ops.h"

namespace stoker::nn {

/// While it lives, tells the layers on this thread which ranks share the batch that is passing through them.
class Round {
 public:
  explicit Round(kernels::SharedBatch batch);
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round();

  /// Null outside a round, and in a group of one.
  static const kernels::SharedBatch* shared_batch();

 private:
  kernels::SharedBatch batch_;
  const Round* outer_;
};

}  // namespace stoker::nn
