#pragma once

#include "stoker/runtime/tensors.h"

/// What it takes to run part of a model by itself, or once more.
namespace stoker::nn {

inline bool needs_gradient(const at::Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// The same values, at the start of a graph of their own.
inline Tensors as_leaves(Tensors tensors) {
  for (at::Tensor& tensor : tensors) {
    if (needs_gradient(tensor)) tensor = tensor.detach().requires_grad_();
  }
  return tensors;
}

/// Copies of some tensors, to put them back as they were.
class Backup {
 public:
  explicit Backup(Tensors tensors) : tensors_(std::move(tensors)) {
    for (const at::Tensor& tensor : tensors_) copies_.push_back(tensor.detach().clone());
  }

  void restore() const {
    for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i].variable_data().copy_(copies_[i]);
  }

 private:
  Tensors tensors_;
  Tensors copies_;
};

}  // namespace stoker::nn
