#include "stoker/optim/curvature.h"

#include <c10/util/accumulate.h>

#include <cmath>

#include "stoker/kernels/matrices.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

std::vector<int64_t> blocks_for(int64_t extent, int64_t groups, int64_t block_size) {
  const int64_t size = std::min(extent, block_size);
  return {groups, ceil_div(extent, size), size, size};
}

/// Returns the trace of a factor that is stored as diagonal blocks or as a diagonal.
double trace_of(const at::Tensor& factor) {
  return (factor.dim() == 1 ? factor : factor.diagonal(0, 2, 3)).sum(at::kDouble).item<double>();
}

/// Computes `result = (factor + shift · I)⁻¹`. Returns false if the shifted factor is not positive definite.
bool invert_shifted(const at::Tensor& factor, double shift, const at::Tensor& result) {
  if (factor.dim() == 1) {
    result.copy_((factor + shift).reciprocal());
    return true;
  }
  const at::Tensor shifted = factor.clone();
  shifted.diagonal(0, 2, 3).add_(shift);
  const auto [lower, failures] = at::linalg_cholesky_ex(shifted);
  if (failures.any().item<bool>()) return false;
  result.copy_(at::cholesky_inverse(lower));
  return true;
}

}  // namespace

Curvature::Curvature(const ParameterStore::Entry& entry, Form form)
    : name_(entry.name),
      is_embedding_(entry.purpose.role == kernels::Role::kEmbedding),
      groups_(entry.purpose.groups),
      decay_(form.decay.value_or(0)),
      sizes_{groups_ * entry.tensor.numel() / entry.tensor.size(0), entry.tensor.size(0)} {
  const at::Tensor& weight = entry.tensor;
  const int64_t block_size = form.block_size;
  input_shape_ =
      is_embedding_ ? std::vector{weight.size(0)} : blocks_for(weight.numel() / weight.size(0), groups_, block_size);
  output_shape_ = blocks_for(is_embedding_ ? weight.size(1) : weight.size(0) / groups_, groups_, block_size);
  inverses_ = weight.new_zeros({c10::multiply_integers(input_shape_) + c10::multiply_integers(output_shape_)});
  if (form.decay) averages_ = at::zeros_like(inverses_);
}

at::Tensor Curvature::input_part(const at::Tensor& flat) const {
  return flat.slice(0, 0, c10::multiply_integers(input_shape_)).view(input_shape_);
}

at::Tensor Curvature::output_part(const at::Tensor& flat) const {
  return flat.slice(0, c10::multiply_integers(input_shape_)).view(output_shape_);
}

NamedTensors Curvature::state() const {
  NamedTensors state{{name_ + ".input_inverse", input_part(inverses_)},
                     {name_ + ".output_inverse", output_part(inverses_)}};
  if (averages_.defined()) {
    state.emplace_back(name_ + ".input_factor", input_part(averages_));
    state.emplace_back(name_ + ".output_factor", output_part(averages_));
  }
  return state;
}

Curvature::Sums Curvature::make_sums() const {
  return {at::zeros_like(inverses_), inverses_.new_zeros({2}, at::kDouble)};
}

void Curvature::add(const kernels::WeightUse& use, const at::Tensor& gradient, double scale, const Sums& sums) const {
  if (gradient.numel() == 0) return;
  const at::Tensor a = input_part(sums.factors);
  const bool is_convolution = use.role == kernels::Role::kConvolution;
  const at::Tensor g = (is_convolution ? gradient.permute({0, 2, 3, 1}) : gradient).to(a.dtype()).mul(scale);
  const at::Tensor rows = g.reshape({-1, g.size(-1)});
  kernels::add_gram_blocks(output_part(sums.factors), rows.unflatten(1, {groups_, -1}).transpose(0, 1));

  if (is_convolution) {
    kernels::add_patch_gram_blocks(a, use.input, use.window);
    sums.counts[0].add_(rows.size(0));
    sums.counts[1].add_(gradient.size(0));
    return;
  }
  const at::Tensor counted = rows.ne(0).any(1).to(a.dtype());
  if (is_embedding_) {
    a.index_add_(0, upload(use.input, a.device()), counted);
  } else {
    kernels::add_gram_blocks(a, use.input.reshape({1, rows.size(0), -1}) * counted.unsqueeze(1));
  }
  sums.counts.add_(counted.sum(at::kDouble));
}

std::optional<double> Curvature::average(const Sums& sums, int64_t samples) const {
  const auto rows = sums.counts[0].item<double>();
  if (rows == 0) return std::nullopt;
  const std::array traces{trace_of(input_part(sums.factors).div_(is_embedding_ ? static_cast<double>(samples) : rows)),
                          trace_of(output_part(sums.factors).div_(rows))};
  if (!averages_.defined()) return traces[0] * traces[1];
  if (!std::isnormal(traces[0]) || !std::isnormal(traces[1])) return std::nullopt;  // It has no scale to divide by.
  add_to_average(sums.factors, traces);
  return traces[0] * traces[1];
}

void Curvature::add_to_average(const at::Tensor& factors, std::array<double, 2> traces) const {
  input_part(factors).div_(traces[0] / static_cast<double>(sizes_[0]));
  output_part(factors).div_(traces[1] / static_cast<double>(sizes_[1]));
  const bool is_first = trace_of(input_part(averages_)) == 0;
  factors.copy_(averages_.lerp_(factors, is_first ? 1 : 1 - decay_));
}

at::Tensor Curvature::invert(const Sums& averaged, double damping) const {
  const auto positions = averages_.defined() ? 1 : (averaged.counts[0] / averaged.counts[1]).item<double>();
  const double shift = std::sqrt(damping / positions);
  const at::Tensor result = at::empty_like(inverses_);
  if (!invert_shifted(input_part(averaged.factors), shift, input_part(result)) ||
      !invert_shifted(output_part(averaged.factors), shift, output_part(result)))
    return {};
  output_part(result).div_(positions);
  return result.isfinite().all().item<bool>() ? result : at::Tensor();
}

void Curvature::precondition(const at::Tensor& gradient) const {
  if (is_embedding_) {
    kernels::multiply_by_blocks({}, gradient.unsqueeze(0), output_part(inverses_));
    gradient.mul_(input_part(inverses_).unsqueeze(1));
    return;
  }
  // A convolution's gradient is channels-last. It is reordered because in PyTorch's order a diagonal block covers the
  // neighbouring pixels of a channel, which are strongly correlated.
  const at::Tensor ordered = gradient.contiguous();
  kernels::multiply_by_blocks(output_part(inverses_), ordered.view({groups_, gradient.size(0) / groups_, -1}),
                              input_part(inverses_));
  if (!gradient.is_contiguous()) gradient.copy_(ordered);
}

}  // namespace stoker
