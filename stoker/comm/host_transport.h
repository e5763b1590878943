#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "stoker/comm/transport.h"

namespace stoker {

/// Implements the collectives for CPU tensors with direct messages between all ranks of a group.
///
/// To reduce, each rank receives its own part from every other rank and sums them. That sends as few bytes as a ring
/// algorithm. Unlike MPI's own reductions, it sums in a fixed order, and can accumulate bf16 messages in float32.
class HostTransport final : public Transport {
 public:
  /// Reserves a range of message tags for one transport, and returns the first of them. A separate MPI communicator
  /// would also keep transports apart, but creating one is a collective that no timeout covers.
  static int reserve_tags();

  /// `members` lists the group's ranks in the job's numbering, and this process is `members[rank]`.
  HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag);

  /// Converts a rank of this group to a rank of the job.
  int in_job(int64_t rank) const { return members_.at(static_cast<size_t>(rank)); }
  /// Returns the tag of a channel, for a transport that carries `PointToPoint` messages instead of collectives.
  int tag_of(int64_t channel) const { return first_tag_ + static_cast<int>(channel % kTagsPerTransport); }

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire) override;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire) override;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override;

  /// All-gathers byte strings of any length, and returns them in rank order. It blocks.
  std::vector<std::vector<uint8_t>> gather(const std::vector<uint8_t>& bytes);

 private:
  class Collective;

  using Stage = void (Collective::*)();

  // All tags stay within the 2^20 that every Open MPI network supports.
  static constexpr int kTagsPerTransport = 1 << 14;
  static constexpr int kMaxTransports = 63;

  std::unique_ptr<Work> start(const at::Tensor& tensor, WireDtype wire, std::initializer_list<Stage> stages);
  int next_tag();

  std::vector<int> members_;
  int rank_;
  int first_tag_;
  int started_ = 0;
};

}  // namespace stoker
