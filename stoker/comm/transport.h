#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <string>
#include <vector>

namespace stoker {

/// The type in which sums travel between ranks.
enum class Wire : uint8_t { kExact, kBf16 };

inline std::vector<std::string> names_of(Wire /*unused*/) { return {"fp32", "bf16"}; }

/// A collective under way. Leave its tensor alone until it is done.
class Work {
 public:
  virtual ~Work() = default;
  /// Moves it along without blocking, and says whether it is done.
  virtual bool poll() = 0;
  /// After this, the tensor may be used. On a GPU it is the caller's stream that waits, not the host.
  virtual void wait() = 0;
  /// Memory that it holds for the time being.
  virtual int64_t scratch_bytes() const = 0;
};

/// The collectives of one kind of device. Each works in place on a flat, contiguous tensor, of which rank r owns
/// part r of as many as there are ranks. For `reduce_scatter` and `all_gather`, the parts must be equal.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Leaves the sum over the ranks in the owned part.
  virtual std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, Wire wire) = 0;
  /// Fills every part from its owner.
  virtual std::unique_ptr<Work> all_gather(const at::Tensor& tensor) = 0;
  /// Leaves the sum on every rank, with the same bits.
  virtual std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, Wire wire) = 0;
  /// From rank 0.
  virtual std::unique_ptr<Work> broadcast(const at::Tensor& tensor) = 0;
};

}  // namespace stoker
