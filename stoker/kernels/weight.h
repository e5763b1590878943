#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <optional>

#include "stoker/base/range.h"
#include "stoker/kernels/packed_matrix.h"
#include "stoker/kernels/window.h"

namespace stoker::kernels {

/// Returns a tensor of this shape that takes one element of memory, and reads as NaN everywhere.
at::Tensor placeholder(at::IntArrayRef shape, const at::TensorOptions& options);
/// Whether a tensor was made by `placeholder`.
bool is_placeholder(const at::Tensor& tensor);

/// What a parameter does in its layer.
enum class Role : uint8_t {
  kOther,
  kDense,
  kConvolution,
  kEmbedding,
  kLayerNorm,
  kAdditive,  ///< It is added to the activations as it is, like ViT's position table, and so is not a matrix.
};

/// How a weight's values are kept in memory.
enum class StorageFormat : uint8_t {
  kFull,  ///< The type of the master weights: float32, or float64 with `train.precision=fp64`.
  kBf16,  ///< bfloat16, which halves the memory. It is only for a frozen matrix or embedding table.
  kInt8,  ///< 8-bit integers, with a float32 scale for each row. It is only for a frozen matrix.
};

/// A matrix in `StorageFormat::kInt8`.
struct QuantizedMatrix {
  at::Tensor integers;  ///< int8 [out, in], from -127 to 127.
  at::Tensor scales;    ///< float32 [out]

  /// Rounds `matrix` [out, in] so that the largest magnitude in each row becomes 127.
  static QuantizedMatrix of(const at::Tensor& matrix);
  /// Returns the values that the integers stand for, in float32.
  at::Tensor values() const { return integers * scales.unsqueeze(1); }
};

/// One product of a weight with an input, as a backward hook sees it.
struct WeightUse {
  Role role;
  at::Tensor input;  ///< Rows [..., in] of a linear layer, images [N, C, H, W], or an embedding's ids [T].
  Window window;     ///< The window of a convolution.
};

/// A function that the backward pass calls with the gradient of a product's output, which has that output's shape.
using BackwardHook = std::function<void(const WeightUse& use, const at::Tensor& output_gradient)>;

/// A weight as the kernels take it: the parameter tensor, its storage format, its half-precision copy and its hook.
///
/// A layer makes its weights with `Weight::shared`, and copies of those refer to the same state. Any other tensor
/// converts to a `Weight` without state, which is cast each time that it is used in half precision.
class Weight {
 public:
  Weight() = default;
  Weight(at::Tensor tensor)  // NOLINT(google-explicit-constructor): a kernel takes any tensor as a weight.
      : tensor_(std::move(tensor)) {}

  /// Returns a weight that can have a storage format, a half-precision copy and a hook.
  static Weight shared(at::Tensor tensor);

  const at::Tensor& tensor() const { return tensor_; }
  bool defined() const { return tensor_.defined(); }

  StorageFormat storage() const;
  /// Chooses the storage format. Call this before making an engine, which gives the weight its memory.
  void set_storage(StorageFormat format) const;
  /// Returns the rows' scales [out] of a weight in `StorageFormat::kInt8`. They are undefined in any other format.
  at::Tensor scales() const;
  void set_scales(at::Tensor scales) const;

  /// Returns the values in `type`, for use outside autograd. It costs nothing if the weight has a copy of that type.
  at::Tensor as(at::ScalarType type) const;
  /// Gives the weight a half-precision copy of its shape, which the caller keeps up to date. An undefined tensor
  /// removes the copy.
  void set_half_copy(at::Tensor copy) const;
  /// Whether `tensor` is only a placeholder for autograd, and the half-precision copy has the values; see `Offload`.
  bool has_only_half_copy() const;

  /// Returns the packed matrix that holds the values in place of `tensor`, or null; see `PackedWeights`.
  const PackedMatrix* packed() const;
  void set_packed(std::optional<PackedMatrix> packed) const;

  /// Has the backward pass call `hook` for each product in which the weight has this role. An empty function removes
  /// the hook. While a weight has a hook, its products are not fused with the operations that follow them.
  void set_hook(Role role, BackwardHook hook) const;
  /// Whether the weight has a hook for this role, and a backward pass may follow.
  bool has_hook(Role role) const;
  /// Arranges for the hook to get the gradient of `output`, or of some columns of it, and returns `output`.
  at::Tensor observe(at::Tensor output, WeightUse use, std::optional<Range> columns = std::nullopt) const;

 private:
  struct State;

  at::Tensor tensor_;
  std::shared_ptr<State> state_;
};

}  // namespace stoker::kernels
