#pragma once

#include <ATen/ATen.h>

#include "stoker/comm/group.h"
#include "stoker/kernels/policy.h"
#include "stoker/kernels/window.h"

/// The differentiable operations that layers are made of. Images have the shape [N, C, H, W] and are fastest
/// when channels-last. A bias or residual may be undefined. Under mixed precision (see `Policy`), parameters
/// are float32 and a result has its input's type, which products first lower.
namespace stoker::kernels {

/// `weight` is [K, C / groups, window.size, window.size]. Groups and dilation have no tuned form.
at::Tensor conv2d(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, Window window,
                  int64_t groups = 1);

/// A convolution, then ReLU, then a 2×2 max-pool.
at::Tensor conv2d_relu_pool(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, Window window);

/// `rows` is [..., in] and `weight` is [out, in].
at::Tensor linear(const at::Tensor& rows, const at::Tensor& weight, const at::Tensor& bias,
                  Activation activation = Activation::kNone);

struct Affine {
  at::Tensor weight;
  at::Tensor bias;
};

/// The results of several layers side by side, from one product.
at::Tensor linear(const at::Tensor& rows, const std::vector<Affine>& layers, Activation activation = Activation::kNone);

at::Tensor max_pool2d(const at::Tensor& x, Window window);

/// [N, C, H, W] to [N, C].
at::Tensor global_average_pool(const at::Tensor& x);

/// What follows a normalisation: `activation(normalised * weight + bias + residual)`.
struct NormTail {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor residual;
  Activation activation = Activation::kNone;
};

struct RunningStatistics {
  at::Tensor mean;
  at::Tensor variance;
  double momentum = 0.1;
};

inline constexpr double kNormEpsilon = 1e-5;

/// With `from_batch`, normalises by the batch's statistics and updates the running ones; else by those.
at::Tensor batch_norm(const at::Tensor& x, const RunningStatistics& running, bool from_batch, NormTail tail);

/// A batch whose samples lie on several ranks.
struct SharedBatch {
  Group group;
  int64_t samples = 0;  ///< On all of them together.
};

/// `batch_norm` by the statistics of the whole shared batch. Collective, in the backward pass too; `x` may be empty.
at::Tensor sync_batch_norm(const at::Tensor& x, const RunningStatistics& running, const SharedBatch& batch,
                           NormTail tail);

at::Tensor group_norm(const at::Tensor& x, int64_t groups, NormTail tail);

/// Marks a row that counts for nothing.
inline constexpr int64_t kNoLabel = -100;

struct Classification {
  at::Tensor loss_sum;
  /// For each row, how many classes beat the labelled one: 0 is a hit. Ties go to the lower class, and a row
  /// without a label gets the number of classes.
  at::Tensor ranks;
  /// For each row, the loss without smoothing or a gradient. Only `projected_cross_entropy` gives these.
  at::Tensor plain_losses;
};

/// Softmax cross-entropy of `logits` [N, K] with `labels` [N]. Smoothing is spread over all K classes.
Classification cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing);

/// Its sum, where labels may also be soft: [N, K], with each class's share, or zeros for a row that counts for nothing.
/// `class_weights` [K] may be undefined. It has no tuned form.
at::Tensor weighted_cross_entropy(at::Tensor logits, const at::Tensor& labels, double smoothing,
                                  const at::Tensor& class_weights);

/// Of soft labels, the class with the largest share. Others stay as they are.
at::Tensor hard_labels(const at::Tensor& labels);

}  // namespace stoker::kernels
