#pragma once

#include <ATen/ATen.h>

#include <memory>

namespace stoker::kernels {

/// Where N sequences lie in a matrix [T, H] that has a row for each token and no padding. What attention needs on the
/// device is built when it is first asked for, and is shared by all copies. So a batch uploads it once for all layers.
class SequenceLayout {
 public:
  /// The indices that convert between the T packed rows and N sequences that are padded to the longest length, L.
  struct Padding {
    at::Tensor rows;      ///< int64 [N, L]: the packed row for each padded place, or 0 for padding.
    at::Tensor is_token;  ///< bool [N, L]
    at::Tensor places;    ///< int64 [T]: the place of each packed row among the N × L.
  };

  SequenceLayout() = default;
  /// `offsets` is int64 [N + 1] on the CPU: the row at which each sequence starts, and the end of the last one.
  SequenceLayout(at::Tensor offsets);  // NOLINT(google-explicit-constructor): offsets are all that a layout is.
  /// Returns the layout of `count` sequences of `length` tokens each.
  static SequenceLayout uniform(int64_t count, int64_t length) { return at::arange(count + 1, at::kLong) * length; }

  const at::Tensor& offsets() const { return offsets_; }
  int64_t count() const { return offsets_.numel() - 1; }
  int64_t shortest() const { return shortest_; }
  int64_t longest() const { return longest_; }
  bool is_uniform() const { return shortest_ == longest_; }
  /// Returns the row of each sequence's first token, as int64 [N] on the CPU.
  at::Tensor starts() const { return offsets_.slice(0, 0, -1); }
  /// Returns each token's position in its sequence, as int64 [T] on the CPU.
  at::Tensor positions() const;

  /// Returns the offsets as int32 on `device`, which is FlashAttention's `cu_seqlens`.
  const at::Tensor& offsets_on(at::Device device) const;
  const Padding& padding_on(at::Device device) const;

 private:
  struct OnDevice {
    at::Tensor offsets;
    Padding padding;
  };

  at::Tensor offsets_;
  int64_t shortest_ = 0;
  int64_t longest_ = 0;
  std::shared_ptr<OnDevice> on_device_;
};

}  // namespace stoker::kernels
