#pragma once

#include "stoker/kernels/ops.h"

/// The tuned CPU kernels for the operations in `kernels/ops.h`. That header gives the shapes, and its functions have
/// already checked the arguments.
namespace stoker::kernels::cpu {

at::Tensor apply_activation(const at::Tensor& x, Activation activation);

/// Returns a convolution's weight in channels-last order. That of a stock module has to be copied.
at::Tensor channels_last_filters(const at::Tensor& weight);

/// Computes a convolution of any shape with oneDNN.
at::Tensor onednn_conv2d(const at::Tensor& x, const Weight& weight, const at::Tensor& bias, Window window,
                         int64_t groups = 1);

/// Whether each group of a convolution has as many outputs as inputs, and that is a power of two below a vector's
/// width.
bool has_narrow_groups(const at::Tensor& x, const at::Tensor& weight);
/// Computes such a convolution. A depthwise one has one channel in each group.
at::Tensor depthwise_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether a convolution has too few channels to fill oneDNN's SIMD vectors, and enough samples to fill those of
/// `narrow_conv2d`.
bool is_narrow(const at::Tensor& x, const at::Tensor& weight, Window window);
/// Computes a convolution with one sample in each SIMD lane. With `pool`, ReLU and a 2×2 max-pool follow. The stride
/// must be 1.
at::Tensor narrow_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window,
                         bool pool);

/// Whether a convolution's feature maps are so small that `tiny_map_conv2d` is faster.
bool has_tiny_maps(const at::Tensor& x, const at::Tensor& weight, Window window);
/// Computes a convolution pixel by pixel, skipping the kernel positions that fall on padding.
at::Tensor tiny_map_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether a convolution is faster with `patch_conv2d` than with oneDNN.
bool suits_patches(const at::Tensor& x, Window window);
/// Computes a convolution as a matrix product of the input's patches and the weight.
at::Tensor patch_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// Whether Winograd's method saves enough work to be used. The answer does not depend on the batch size, so that a
/// sample has the same rounding errors in any batch.
bool suits_winograd(const at::Tensor& x, const at::Tensor& weight, Window window);
/// Computes a 3×3 convolution with Winograd's method.
at::Tensor winograd_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Window window);

at::Tensor linear(const at::Tensor& x, const std::vector<Affine>& layers, Activation activation);
/// Whether `frozen_linear` takes these layers, which it does in float32 if only their adapters are trained.
bool suits_frozen_linear(const at::Tensor& x, const std::vector<Affine>& layers);
at::Tensor frozen_linear(const at::Tensor& x, const std::vector<Affine>& layers);

/// Whether `max_pool2d` supports this window.
bool can_max_pool(Window window);
at::Tensor max_pool2d(const at::Tensor& x, Window window);
at::Tensor global_average_pool(const at::Tensor& x);
at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& scales);

at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch,
                      const NormEpilogue& epilogue);
at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           const NormEpilogue& epilogue);
at::Tensor group_norm(const at::Tensor& x, int64_t groups, const NormEpilogue& epilogue);

Classification cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing);

}  // namespace stoker::kernels::cpu
