#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <string>
#include <vector>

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

/// The collectives for one kind of device. Each works in place on a flat, contiguous tensor. The tensor is divided into
/// one part for each rank, and rank r owns part r. For `reduce_scatter` and `all_gather`, the parts must be equal.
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
};

}  // namespace stoker
