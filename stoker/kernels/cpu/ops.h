#pragma once

#include "stoker/kernels/ops.h"

/// The tuned forms of the operations in `kernels/ops.h`, which has checked their arguments.
namespace stoker::kernels::cpu {

at::Tensor conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether a convolution has too few channels to fill oneDNN's vectors, and enough samples to fill ours.
bool is_narrow(const at::Tensor& x, const at::Tensor& weight, Window window);
/// With `pool`, followed by ReLU and a 2×2 max-pool. The stride must be 1.
at::Tensor narrow_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window,
                         bool pool);

/// Whether a convolution's maps are so small that it is better done pixel by pixel.
bool has_tiny_maps(const at::Tensor& x, const at::Tensor& weight, Window window);
at::Tensor tiny_map_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether a convolution is faster as our own product of its patches than in oneDNN.
bool suits_patches(const at::Tensor& x, Window window);
at::Tensor patch_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether Winograd's method saves enough. The number of samples plays no part, so each rounds alike in any batch.
bool suits_winograd(const at::Tensor& x, const at::Tensor& weight, Window window);
at::Tensor winograd_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

at::Tensor linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation);

bool can_max_pool(Window window);
at::Tensor max_pool2d(const at::Tensor& x, Window window);
at::Tensor global_average_pool(const at::Tensor& x);

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch, const NormTail& tail);
at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           const NormTail& tail);
at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormTail& tail);

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing);

}  // namespace stoker::kernels::cpu
