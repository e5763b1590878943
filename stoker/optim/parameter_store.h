#pragma once

#include <ATen/ATen.h>

#include <string>
#include <vector>

#include "stoker/nn/layer.h"

namespace stoker {

/// Elements [begin, end) of a flat buffer.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  at::Tensor of(const at::Tensor& flat) const { return flat.defined() ? flat.narrow(0, begin, size()) : flat; }
};

/// Owns a model's trainable parameters as one flat buffer, and their gradients as another. The modules' tensors
/// become views of them, so that updating, clipping and zeroing are each one pass over a range.
class ParameterStore {
 public:
  struct Entry {
    std::string name;
    at::Tensor tensor;
    Range range;  ///< Includes the zeros that pad it to a cache line, so that ranges adjoin.

    /// This parameter's part of a buffer laid out like the values, in the parameter's shape.
    at::Tensor view(const at::Tensor& flat) const;
  };

  /// Declared parameters get initial values keyed by `seed` and their names; others keep theirs.
  /// A tensor listed under several names is stored once, under the first.
  ParameterStore(const std::vector<nn::Parameter>& parameters, uint64_t seed, const at::TensorOptions& options);

  /// In the order given. Frozen parameters are not among them.
  const std::vector<Entry>& entries() const { return entries_; }
  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  /// Trainable elements, without padding.
  int64_t count() const;

 private:
  std::vector<Entry> entries_;
  at::Tensor values_;
  at::Tensor gradients_;
};

}  // namespace stoker
