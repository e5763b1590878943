#pragma once

#include <string>
#include <vector>

#include "stoker/comm/post.h"
#include "stoker/nn/layer.h"
#include "stoker/runtime/tensor_file.h"

namespace stoker {

/// What one rank has of a named tensor: consecutive elements of a slice of it.
struct Piece {
  std::string name;
  at::Tensor values;  ///< A flat view of the rank's own memory.
  std::vector<int64_t> whole_shape;
  nn::Slice slice;
  int64_t first = 0;              ///< The place of `values` among the slice's elements.
  bool is_channels_last = false;  ///< The order of those. Otherwise it is row-major.
  bool may_be_infinite = false;   ///< Training does not compute it, so an infinity is meant, as in an attention mask.

  /// All of a contiguous tensor.
  static Piece whole(const std::string& name, const at::Tensor& tensor) {
    return {name, tensor.detach().view(-1), tensor.sizes().vec()};
  }
};

/// Between the ranks' pieces and whole, plainly named tensors on the leader, which is all that a checkpoint knows.
/// One tensor is under way at a time. All but `outline` is collective.
class Scattered {
 public:
  /// Several ranks may have the same piece. `post` must be of `group`, and outlive this.
  Scattered(const std::vector<Piece>& own, Group group, Post& post);

  /// Tensors that have nothing but the wholes' types and shapes.
  NamedTensors outline() const;
  /// Only the leader's sink gets anything. The pieces are read as it is poured, and this must live until then.
  TensorStream stream() const;
  /// Only the leader's argument counts. Tensors that it lacks stay as they are.
  void fill(const TensorFeed& feed) const;
  /// The name of a tensor with a NaN, or with an infinity that it may not have; or "" if there is none.
  std::string find_not_finite() const;

 private:
  struct Part {
    int64_t rank;
    Piece piece;  ///< With values only if it is this rank's.
    int64_t size;
    bool is_repeat = false;
  };

  struct Whole {
    at::ScalarType type;
    std::vector<Part> parts;

    const Piece& any() const { return parts.front().piece; }
    at::Tensor allocate() const;
  };

  at::Tensor gather(const Whole& whole) const;

  Group group_;
  Post& post_;
  std::vector<Whole> wholes_;
};

}  // namespace stoker
