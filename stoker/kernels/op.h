#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <string_view>
#include <vector>

#include "stoker/runtime/tensors.h"

namespace stoker::kernels {

/// One call of an operation that has its own backward pass. Its members carry what is not a tensor from one
/// pass to the other.
class Op : public torch::CustomClassHolder {
 public:
  /// `name` is a literal, for traces and summaries.
  explicit Op(std::string_view name) : name_(name) {}

  /// Runs outside autograd. Tensors that `backward` needs go into `saved`, which is freed once it has run.
  virtual at::Tensor forward(const Tensors& inputs, Tensors& saved) = 0;
  /// One gradient for each input; undefined where there is none.
  virtual Tensors backward(const at::Tensor& gradient, const Tensors& saved) = 0;

  /// Twice the multiply-adds of the forward pass's products, as the formula has them: padding counts.
  virtual int64_t flops(const Tensors& /*inputs*/) const { return 0; }

  std::string_view name() const { return name_; }
  /// Whether a backward pass may ask for this input's gradient.
  bool wants_gradient(size_t input) const { return input < wanted_.size() && wanted_[input]; }

 private:
  friend at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

  std::string_view name_;
  std::vector<bool> wanted_;
};

/// Runs `op` and enters it into the autograd graph. Inputs may be undefined.
at::Tensor apply(const c10::intrusive_ptr<Op>& op, const Tensors& inputs);

/// Set with `Scoped<Observer>`, it sees each forward pass of an `Op`.
struct Observer {
  std::function<void(const Op& op, const Tensors& inputs, const at::Tensor& output)> see;
};

}  // namespace stoker::kernels
