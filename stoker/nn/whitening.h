#pragma once

#include "stoker/kernels/window.h"
#include "stoker/nn/norm.h"

namespace stoker::nn {

/// A first layer that whitens the 2×2 patches of images, so that their values are uncorrelated and of equal variance.
/// Gradient descent then learns fine detail as fast as brightness.
///
/// The principal components of photographs' patches are close to the cosine basis, so a fixed convolution with that
/// basis decorrelates them, and a batch norm equalises their variances. Each component also appears negated, so that
/// the activation function that follows loses nothing. The layer has no parameters to train.
class Whitening : public Layer {
 public:
  static constexpr kernels::Window kWindow{.size = 2};

  /// `sync` is passed on to the `BatchNorm`.
  Whitening(int64_t channels, bool sync, kernels::Activation activation);

  static int64_t outputs_for(int64_t channels) { return 2 * channels * kWindow.size * kWindow.size; }

  /// Maps `x` [N, C, H, W] to [N, 8 C, H − 1, W − 1].
  at::Tensor forward(const at::Tensor& x, const ForwardContext& context);

 private:
  at::Tensor basis_;  // The buffer `weight`.
  std::shared_ptr<Norm> norm_;
  kernels::Activation activation_;
};

}  // namespace stoker::nn
