#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/range.h"

namespace stoker {

/// The data type in which a reduction sends its values: the tensor's own type, or bf16.
enum class WireDtype : uint8_t { kExact, kBf16 };

inline std::vector<std::string> names_of(WireDtype /*unused*/) { return {"fp32", "bf16"}; }

/// The handle of a collective that is in flight. Do not read or modify its tensor until it is done.
class Work {
 public:
  virtual ~Work() = default;
  /// Makes progress without blocking, and returns whether the collective is done.
  virtual bool poll() = 0;
  /// Waits for the collective, after which the tensor may be used. On a GPU the caller's stream waits, not the host.
  virtual void wait() = 0;
  /// Returns the size of the temporary buffers that the collective holds now.
  virtual int64_t scratch_bytes() const = 0;
};

/// A flat, contiguous tensor with a range of it for each rank of a group.
struct Parts {
  at::Tensor tensor;
  std::vector<Range> ranges;

  /// Returns consecutive parts of these sizes.
  static Parts of_sizes(at::Tensor tensor, const std::vector<int64_t>& sizes) {
    Parts parts{std::move(tensor)};
    for (int64_t end = 0; const int64_t size : sizes) {
      parts.ranges.push_back({end, end + size});
      end += size;
    }
    return parts;
  }

  at::Tensor of(int64_t rank) const {
    const Range range = ranges.at(static_cast<size_t>(rank));
    return tensor.narrow(0, range.begin, range.size());
  }
  /// Returns the size of all parts except that of `rank`.
  int64_t bytes_except(int64_t rank) const {
    int64_t elements = -ranges.at(static_cast<size_t>(rank)).size();
    for (const Range range : ranges) elements += range.size();
    return elements * tensor.element_size();
  }
};

/// The collectives for one kind of device. Each works on flat, contiguous tensors, and all but `all_to_all` work in
/// place. The tensor is divided into one part for each rank, and rank r owns part r. For `reduce_scatter` and
/// `all_gather`, the parts must be equal.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Sums the tensor over all ranks. Each rank gets the sum only in the part that it owns.
  virtual std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire) = 0;
  /// Copies each part from the rank that owns it to all other ranks.
  virtual std::unique_ptr<Work> all_gather(const at::Tensor& tensor) = 0;
  /// Sums the tensor over all ranks. Every rank gets the whole sum, bit for bit the same.
  virtual std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire) = 0;
  /// Copies rank 0's tensor to all other ranks.
  virtual std::unique_ptr<Work> broadcast(const at::Tensor& tensor) = 0;
  /// Sends part r of `sent` to rank r, and fills part r of `received` with what rank r sends. The parts must be
  /// consecutive, and may have any sizes.
  virtual std::unique_ptr<Work> all_to_all(const Parts& sent, const Parts& received) = 0;
};

}  // namespace stoker
