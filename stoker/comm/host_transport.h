#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "stoker/comm/transport.h"

namespace stoker {

/// Collectives on CPU tensors, made of direct messages between all ranks of a group.
///
/// Each rank receives its own part from everyone and adds them up. That sends as few bytes as a
/// ring; and unlike MPI's own reductions it has a fixed order of sums, and can add bf16 messages in float32.
class HostTransport final : public Transport {
 public:
  /// Each transport has a range of tags to itself. A communicator of its own would do too, but making one is a
  /// collective that no timeout covers. Returns the first of the next range.
  static int reserve_tags();

  /// `members` are ranks of the job, and this process is the one at `rank`.
  HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag);

  int in_job(int64_t rank) const { return members_.at(static_cast<size_t>(rank)); }
  /// For a transport that carries messages of someone else's making instead of collectives.
  int tag_of(int64_t channel) const { return first_tag_ + static_cast<int>(channel % kTagsEach); }

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, Wire wire) override;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, Wire wire) override;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override;

  /// Every rank's bytes, of any length.
  std::vector<std::vector<uint8_t>> gather(const std::vector<uint8_t>& bytes);

 private:
  class Collective;

  using Stage = void (Collective::*)();

  // Within the 2^20 tags that every Open MPI network offers.
  static constexpr int kTagsEach = 1 << 14;
  static constexpr int kMostTransports = 63;

  std::unique_ptr<Work> start(const at::Tensor& tensor, Wire wire, std::initializer_list<Stage> stages);
  int next_tag();

  std::vector<int> members_;
  int rank_;
  int first_tag_;
  int started_ = 0;
};

}  // namespace stoker
