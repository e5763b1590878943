#include "stoker/nn/whitening.h"

#include <numbers>

#include "stoker/runtime/dry_run.h"

namespace stoker::nn {
namespace {

/// Returns the orthonormal matrix of the discrete cosine transform (DCT-II).
at::Tensor cosine_basis(int64_t size) {
  const at::Tensor steps = at::arange(size, at::kDouble);
  const at::Tensor rows = (at::outer(steps, steps + 0.5) * (std::numbers::pi / static_cast<double>(size))).cos();
  return rows / rows.norm(2, 1, /*keepdim=*/true);
}

at::Tensor whitening_filters(int64_t channels) {
  // The batch norm's epsilon then acts as 5e-4 would, which keeps it from magnifying components that are only noise.
  const double scale = std::sqrt(kernels::kNormEpsilon / 5e-4);
  const int64_t side = Whitening::kWindow.size;
  const at::Tensor basis = at::kron(cosine_basis(channels), at::kron(cosine_basis(side), cosine_basis(side))) * scale;
  return at::cat({basis, -basis}).view({-1, channels, side, side}).to(DryRun::device(), at::kFloat);
}

}  // namespace

Whitening::Whitening(int64_t channels, bool sync, kernels::Activation activation)
    : basis_(register_buffer("weight", whitening_filters(channels))),
      norm_(add<BatchNorm>("norm", outputs_for(channels), sync, /*is_trained=*/false)),
      activation_(activation) {}

at::Tensor Whitening::forward(const at::Tensor& x, const ForwardContext& context) {
  return norm_->forward(kernels::conv2d(x, basis_, {}, kWindow), context, activation_);
}

}  // namespace stoker::nn
