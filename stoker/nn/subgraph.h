#pragma once

#include "stoker/runtime/tensors.h"

/// Helpers for running part of a model with an autograd graph of its own, as pipeline stages and recomputation do.
namespace stoker::nn {

inline bool needs_gradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// Detaches the tensors that need a gradient, and makes them the leaves of a new graph.
inline Tensors as_leaves(Tensors tensors) {
  for (at::Tensor& tensor : tensors) {
    if (needs_gradient(tensor)) tensor = tensor.detach().requires_grad_();
  }
  return tensors;
}

/// A copy of some tensors, such as a module's buffers, with which a forward pass's changes to them can be undone.
class Backup {
 public:
  explicit Backup(Tensors tensors) : tensors_(std::move(tensors)) {
    for (const at::Tensor& tensor : tensors_) copies_.push_back(tensor.detach().clone());
  }

  /// Gives the tensors back the values that they had when the backup was made.
  void restore() const {
    for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i].variable_data().copy_(copies_[i]);
  }

 private:
  Tensors tensors_;
  Tensors copies_;
};

}  // namespace stoker::nn
