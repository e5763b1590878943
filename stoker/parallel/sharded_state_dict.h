#pragma once

#include <string>
#include <vector>

#include "stoker/comm/point_to_point.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// The part of a named tensor that one rank holds: consecutive elements of its tensor-parallel slice.
struct Shard {
  std::string name;
  at::Tensor values;  ///< A flat view of the rank's own memory.
  std::vector<int64_t> whole_shape;
  nn::Slice slice;
  int64_t first = 0;              ///< The index of the first of `values` among the slice's elements.
  bool is_channels_last = false;  ///< Whether those elements are counted in channels-last order instead of row-major.
  bool may_be_infinite =
      false;  ///< Whether training never computes the tensor, so an infinity is intended, as in a mask.
  bool is_transposed = false;  ///< See `nn::Parameter::is_transposed`.

  /// Returns the shard that is all of a contiguous tensor.
  static Shard whole(const std::string& name, const at::Tensor& tensor) {
    return {name, tensor.detach().view(-1), tensor.sizes().vec()};
  }
};

/// A state dict whose tensors are sharded over ranks. It converts between the shards and whole tensors on rank 0, which
/// are all that a checkpoint contains, one tensor at a time. Every function except `metadata` is a collective.
class ShardedStateDict {
 public:
  /// Several ranks may have the same shard. `p2p` must be for `group`, and must outlive this object.
  ShardedStateDict(const std::vector<Shard>& own, Group group, PointToPoint& p2p);

  /// Returns placeholders that have the whole tensors' types and shapes.
  NamedTensors metadata() const;

  /// Returns a stream that gathers each whole tensor as it is read. Only rank 0's sink is called. This object must
  /// outlive it.
  TensorStream stream() const;

  /// Scatters the tensors of rank 0's `state` into the shards. A tensor that is not in `state` stays as it is.
  void load(const LazyStateDict& state) const;

  /// Returns the name of a tensor that has a NaN or an unintended infinity, or "" if there is none.
  std::string find_not_finite() const;

 private:
  struct Part {
    int64_t rank;
    Shard shard;  ///< With values only if it is this rank's.
    int64_t size;
    bool is_repeat = false;
  };

  struct Whole {
    at::ScalarType type;
    std::vector<Part> parts;

    const Shard& any() const { return parts.front().shard; }
    /// Returns the shape that the tensor has in a state dict.
    std::vector<int64_t> shape() const;
    at::Tensor allocate() const;
  };

  at::Tensor gather(const Whole& whole) const;

  Group group_;
  PointToPoint& p2p_;
  std::vector<Whole> wholes_;
};

}  // namespace stoker
