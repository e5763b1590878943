#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <string_view>
#include <vector>

#include "stoker/runtime/tensors.h"

namespace stoker::kernels {

/// One call of an operation that has its own backward pass, like an instance of `torch.autograd.Function`. A subclass
/// keeps in its members whatever the backward pass needs besides tensors.
class Op : public torch::CustomClassHolder {
 public:
  /// `name` must be a string literal. Traces and `stoker summary` show it.
  explicit Op(std::string_view name) : name_(name) {}

  /// Computes the output, outside autograd. Tensors that `backward` needs go into `saved`.
  virtual at::Tensor forward(const Tensors& inputs, Tensors& saved) = 0;
  /// Returns one gradient for each input, given that of the output. An input without a gradient gets an undefined one.
  virtual Tensors backward(const at::Tensor& gradient, const Tensors& saved) = 0;

  /// Returns twice the number of multiply-adds in the forward pass's matrix products, including those on padding.
  virtual int64_t flops(const Tensors& /*inputs*/) const { return 0; }

  /// Whether one of Stoker's own kernels computes the operation. `stoker summary` reports their share of the FLOPs.
  virtual bool is_tuned() const { return true; }

  std::string_view name() const { return name_; }
  /// Whether a backward pass may ask for the gradient of this input.
  bool wants_gradient(size_t input) const { return input < wanted_.size() && wanted_[input]; }
  size_t count_wanted() const { return static_cast<size_t>(std::ranges::count(wanted_, true)); }

 private:
  friend at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

  std::string_view name_;
  std::vector<bool> wanted_;
};

/// Runs `op` and adds it to the autograd graph. Inputs may be undefined.
at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

/// A profiler's callback, which is called after each forward pass of an `Op` and cannot change its result. Set it with
/// `Scoped<OpObserver>`.
struct OpObserver {
  std::function<void(const Op& op, const Tensors& inputs, const at::Tensor& output)> on_forward;
};

}  // namespace stoker::kernels
