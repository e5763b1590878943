#pragma once

#include <ATen/ATen.h>

#include <map>

#include "stoker/runtime/tensors.h"

namespace stoker::nn {

/// The keys and values that attention layers keep during a beam search, which reorders them at each token. It has a row
/// for each of the B hypotheses. Each layer identifies its entries by its own address.
class KvCache {
 public:
  /// The number of tokens that each hypothesis had before the current step, which is the new token's position.
  int64_t length() const { return length_; }

  /// Starts a step after the first. `parents`, int64 [B], says which row of the previous step each hypothesis
  /// continues.
  void advance(at::Tensor parents) {
    parents_ = std::move(parents);
    ++length_;
  }

  /// Appends the new token's keys and values [B, 2H] for a self-attention layer, and returns all of them as
  /// [B, length + 1, 2H].
  const at::Tensor& append(const void* layer, const at::Tensor& latest) {
    at::Tensor& past = entries_[layer];
    const at::Tensor step = latest.unsqueeze(1);
    if (!past.defined()) return past = step;
    parents_ = upload(parents_, past.device());
    return past = at::cat({past.index_select(0, parents_), step}, 1);
  }

  /// Returns the place for a cross-attention layer's keys and values [S, 2H], which is undefined in the first step.
  at::Tensor& source(const void* layer) { return entries_[layer]; }

 private:
  std::map<const void*, at::Tensor> entries_;
  at::Tensor parents_;
  int64_t length_ = 0;
};

}  // namespace stoker::nn
