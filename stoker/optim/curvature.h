#pragma once

#include <optional>

#include "stoker/kernels/tap.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// One weight's curvature, as the Kronecker product of two factors: A, the mean of x xᵀ over its input's rows, and G,
/// that of g gᵀ over its result's gradients. Only their diagonal blocks exist, or for an embedding's A, the diagonal.
class Curvature {
 public:
  /// What one step has brought, before it is divided.
  struct Sums {
    at::Tensor factors;  ///< Flat, and laid out like the inverses.
    at::Tensor counts;   ///< The rows, and how many of them a convolution counts as one; float64.
  };

  Curvature(const ParameterStore::Entry& entry, int64_t block_size);

  /// Zeros.
  Sums make_sums() const;
  /// `scale` turns `gradient` into g. Rows of a sequence whose gradient is all zero, as padding's is, do not count.
  void add(const kernels::Use& use, const at::Tensor& gradient, double scale, const Sums& sums) const;
  /// Turns the sums of a whole batch of `samples` into A and G. Returns tr A · tr G, or nothing if there were no rows.
  std::optional<double> average(const Sums& sums, int64_t samples) const;

  /// What `inverses` would be at this damping. Undefined if a factor is then not positive definite.
  at::Tensor invert(const Sums& averaged, double damping) const;
  const at::Tensor& inverses() const { return inverses_; }
  /// The two parts of those, for checkpoints.
  NamedTensors state() const;

  /// Turns the weight's gradient into (1 / T) · (G + √(λ / T) I)⁻¹ · gradient · (A + √(λ / T) I)⁻¹.
  void precondition(const at::Tensor& gradient) const;

 private:
  at::Tensor input_part(const at::Tensor& flat) const;
  at::Tensor output_part(const at::Tensor& flat) const;

  std::string name_;
  bool is_embedding_;
  int64_t groups_;
  std::vector<int64_t> input_shape_;
  std::vector<int64_t> output_shape_;
  at::Tensor inverses_;  // G's has the 1 / T in it.
};

}  // namespace stoker
