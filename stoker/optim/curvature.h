#pragma once

#include <optional>

#include "stoker/kernels/weight.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// The curvature of one weight, approximated as the Kronecker product of two factors. A is the mean of x xᵀ over the
/// rows x of the layer's input, and G is the mean of g gᵀ over the rows g of the gradient of its output. Only the
/// diagonal blocks of each factor are stored. For an embedding, only the diagonal of A is stored.
class Curvature {
 public:
  /// The statistics that one step accumulates, before they are averaged.
  struct Sums {
    at::Tensor factors;  ///< The sums for A and G, flat and laid out like `inverses()`.
    /// float64 [2]: the number of rows, and that number again but counting all rows of a convolution's image as one.
    /// Their ratio is T, the number of positions in an image.
    at::Tensor counts;
  };

  struct Form {
    int64_t block_size;
    /// If this is set, the factors are *relative*: each is divided by the mean of its diagonal, and is then averaged
    /// over the measurements with this decay.
    std::optional<double> decay;
  };

  Curvature(const ParameterStore::Entry& entry, Form form);

  /// Returns sums that are all zero.
  Sums make_sums() const;
  /// Adds one use of the weight to `sums`. `gradient` is the gradient of the layer's output, and g = `scale` ·
  /// `gradient`. Rows of a sequence whose gradient is all zero, such as padding, are not counted.
  void add(const kernels::WeightUse& use, const at::Tensor& gradient, double scale, const Sums& sums) const;
  /// Divides the sums of a whole batch of `samples` in place, which gives A and G. Returns tr A · tr G, or nothing if
  /// there were no rows. Relative factors are also added to their moving average, which then replaces them.
  std::optional<double> average(const Sums& sums, int64_t samples) const;

  /// Returns new values for `inverses()`, computed from the averaged factors with `damping`. Returns an undefined
  /// tensor if a damped factor is not positive definite.
  at::Tensor invert(const Sums& averaged, double damping) const;
  /// Returns the damped inverses of A and G, in one flat tensor.
  const at::Tensor& inverses() const { return inverses_; }
  /// Returns named views of the two inverses, and of any moving average, for checkpoints.
  NamedTensors state() const;

  /// Replaces the weight's gradient with (1 / T) · (G + √(λ / T) I)⁻¹ · gradient · (A + √(λ / T) I)⁻¹. λ is the
  /// damping, and T is the number of output positions of a convolution, or 1 for other layers and relative factors.
  void precondition(const at::Tensor& gradient) const;

 private:
  at::Tensor input_part(const at::Tensor& flat) const;
  at::Tensor output_part(const at::Tensor& flat) const;
  void add_to_average(const at::Tensor& factors, std::array<double, 2> traces) const;

  std::string name_;
  bool is_embedding_;
  int64_t groups_;
  std::vector<int64_t> input_shape_;
  std::vector<int64_t> output_shape_;
  at::Tensor inverses_;  // The inverse of G includes the factor 1 / T.
  double decay_;
  at::Tensor averages_;           // Undefined unless the factors are relative. It is laid out like `inverses_`.
  std::array<int64_t, 2> sizes_;  // The number of diagonal elements of A and of G.
};

}  // namespace stoker
