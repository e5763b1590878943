#pragma once

#include "stoker/kernels/ops.h"

namespace stoker::kernels {

/// `batch_norm` over the samples of all ranks, in plain ATen, up to but not including the residual.
at::Tensor batch_norm_across_ranks(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                                   const NormTail& tail);

}  // namespace stoker::kernels
