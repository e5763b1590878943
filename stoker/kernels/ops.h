#pragma once

#include <ATen/ATen.h>

#include "stoker/comm/group.h"
#include "stoker/kernels/activation.h"
#include "stoker/kernels/dropout.h"
#include "stoker/kernels/policy.h"
#include "stoker/kernels/weight.h"
#include "stoker/kernels/window.h"

/// The differentiable operations that layers are made of. Each one checks its arguments, and then calls the
/// implementation for the input's device; see `kernels/dispatch.h`.
///
/// Images have the shape [N, C, H, W], and are fastest in channels-last order. A bias or a residual may be undefined.
/// Under mixed precision (see `Policy`), parameters are float32, a matrix product first casts its input to half
/// precision, and an output has the type of that input.
namespace stoker::kernels {

/// Applies an activation function as an operation of its own.
at::Tensor activate(const at::Tensor& x, Activation activation);

/// Convolves `images` [N, C, H, W] with `weight` [K, C / groups, window.size, window.size] and adds `bias` [K].
at::Tensor conv2d(const at::Tensor& images, const Weight& weight, const at::Tensor& bias, Window window,
                  int64_t groups = 1);

/// Applies a convolution, ReLU and a 2×2 max-pool.
at::Tensor conv2d_relu_pool(const at::Tensor& images, const Weight& weight, const at::Tensor& bias, Window window);

/// Returns `activation(rows · weightᵀ + bias)` [..., out], for `rows` [..., in], `weight` [out, in] and `bias` [out].
at::Tensor linear(const at::Tensor& rows, const Weight& weight, const at::Tensor& bias,
                  Activation activation = Activation::kNone);

/// A low-rank update of a frozen matrix, as in LoRA (Hu et al., 2021). It adds `scale · dropout(x) · aᵀ · bᵀ` to a
/// linear layer's output.
struct LowRank {
  Weight a;  ///< [rank, in]
  Weight b;  ///< [out, rank]
  double scale = 1;
  Dropout dropout;
};

/// The parameters of a linear layer.
struct Affine {
  Weight weight;    ///< [out, in]
  at::Tensor bias;  ///< [out], or undefined.
  std::optional<LowRank> adapter;
};

/// Applies several linear layers to the same rows in one matrix product, and concatenates their outputs along the last
/// dimension. Either all of the layers have a bias, or none has.
at::Tensor linear(const at::Tensor& rows, const std::vector<Affine>& layers, Activation activation = Activation::kNone);

/// Takes the maximum of each window of `x` [N, C, H, W].
at::Tensor max_pool2d(const at::Tensor& x, Window window);

/// Averages `x` [N, C, H, W] over its pixels, and returns [N, C].
at::Tensor global_average_pool(const at::Tensor& x);

/// Multiplies each channel of `x` [N, C, H, W] by its entry in `scales` [N, C], as squeeze-and-excitation does.
at::Tensor scale_channels(const at::Tensor& x, const at::Tensor& scales);

/// What batch norm and group norm add to the variance by default.
inline constexpr double kNormEpsilon = 1e-5;

/// The operations that are fused into a norm: `activation(normalised × weight + bias + residual)`.
struct NormEpilogue {
  at::Tensor weight;    ///< [C]
  at::Tensor bias;      ///< [C]
  at::Tensor residual;  ///< Of the input's shape, or undefined.
  Activation activation = Activation::kNone;
};

/// A batch norm's moving averages, each of the shape [C].
struct RunningStatistics {
  at::Tensor mean;
  at::Tensor variance;
  double momentum = 0.1;  ///< The share of a new batch in each average.
  double epsilon = kNormEpsilon;
};

/// Normalises each channel of `x` [N, C, H, W]. With `from_batch`, it uses the batch's statistics and updates the
/// running ones. Otherwise it uses the running ones.
at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch, NormEpilogue epilogue);

/// A batch whose samples are spread over several ranks.
struct SharedBatch {
  Group group;
  int64_t samples = 0;  ///< The number of samples on all of the ranks together.
};

/// Applies `batch_norm` with the statistics of the whole shared batch. It is a collective, in the backward pass too, so
/// a rank without samples calls it with an empty `x`.
at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           NormEpilogue epilogue);

/// Normalises each of `groups` groups of channels in each sample of `x` [N, C, H, W].
at::Tensor group_norm(const at::Tensor& x, int64_t groups, NormEpilogue epilogue);

/// The label of a row that the loss ignores, like PyTorch's `ignore_index`.
inline constexpr int64_t kNoLabel = -100;

/// The result of a cross-entropy over N rows.
struct Classification {
  at::Tensor loss_sum;  ///< A scalar.
  /// [N]. How many classes score above the labelled one, so that 0 is a correct prediction. A tie goes to the lower
  /// class, and a row without a label gets the number of classes.
  at::Tensor ranks;
};

/// Computes the softmax cross-entropy of `logits` [N, K] with `labels` [N]. Smoothing is spread over all K classes.
Classification cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing);

/// Returns the sum of a cross-entropy with `class_weights` [K], which may be undefined. `labels` are classes [N] or
/// soft labels [N, K], where a row of zeros is ignored. This operation has no tuned kernel.
at::Tensor weighted_cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing,
                                  const at::Tensor& class_weights);

/// Turns soft labels [N, K] into the classes [N] with the largest shares. Class numbers are returned as they are.
at::Tensor hard_labels(const at::Tensor& labels);

}  // namespace stoker::kernels
