#pragma once

#include "stoker/base/range.h"
#include "stoker/kernels/window.h"
#include "stoker/runtime/tensors.h"

namespace stoker::kernels {

/// What a parameter does in its layer.
enum class Role : uint8_t { kOther, kDense, kConvolution, kEmbedding, kLayerNorm };

/// One product of a weight with an input: rows [..., in], images [N, C, H, W], or an embedding's ids.
struct Use {
  Role role;
  at::Tensor weight;
  at::Tensor input;
  Window window;
};

/// Listens in on weights' products, for an optimizer that needs more than their gradients. See `Policy::tap`.
/// A product that is tapped is not fused with what follows it.
class Tap {
 public:
  virtual ~Tap() = default;
  virtual bool wants(const at::Tensor& weight, Role role) const = 0;
  /// Called in the backward pass, with the gradient of the product's result.
  virtual void hear(const Use& use, const at::Tensor& gradient) = 0;
};

/// Whether the policy has a tap that wants this, and a backward pass may follow.
bool is_tapped(const at::Tensor& weight, Role role);

/// If so, has the gradient of `result`, or of some of its columns, passed on. Returns `result`.
at::Tensor tapped(at::Tensor result, Use use, std::optional<Range> columns = std::nullopt);

}  // namespace stoker::kernels
