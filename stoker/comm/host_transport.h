#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/comm/link.h"

namespace stoker {

/// Implements the collectives for CPU tensors. Ranks on one machine exchange messages directly, and ranks on several
/// use MPI's collectives. The order of every sum depends only on the ranks' hosts and on the tensor's size.
///
/// If each host has the same number of the group's ranks, a reduction is hierarchical. The ranks of a host first
/// reduce-scatter among themselves, so each value leaves a host once, and then each of them works with one rank of
/// every other host.
class HostTransport final : public Transport {
 public:
  /// Reserves a range of message tags for one transport, and returns the first of them.
  static int reserve_tags();

  /// `members` lists the group's ranks in the job's numbering, and this process is `members[rank]`. If they are on
  /// several hosts, this blocks until all of them have called it.
  HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag);

  /// Converts a rank of this group to a rank of the job.
  int in_job(int64_t rank) const { return members_.at(static_cast<size_t>(rank)); }
  /// Returns the id of the host that a rank of this group runs on.
  int host_of(int64_t rank) const;
  /// Returns the tag of a channel, for a transport that carries `PointToPoint` messages instead of collectives.
  int tag_of(int64_t channel) const { return first_tag_ + static_cast<int>(channel % kTagsPerTransport); }

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire) override;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire) override;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override;
  std::unique_ptr<Work> all_to_all(const Parts& sent, const Parts& received) override;

  /// Combines the ranks' values along a binomial tree, as `Group::reduce` describes. Only rank 0 gets the result.
  Json reduce(Json value, const std::function<void(Json&, const Json&)>& add);

 private:
  // All tags stay within the 2^20 that every Open MPI network supports.
  static constexpr int kTagsPerTransport = 1 << 14;
  static constexpr int kMaxTransports = 63;

  /// Starts a collective whose stages are appended by `build`.
  std::unique_ptr<Work> start(const std::function<void(Collective&)>& build);
  int next_tag();

  std::vector<int> members_;
  int64_t rank_;
  int first_tag_;
  int started_ = 0;

  std::unique_ptr<Link> all_;
  std::unique_ptr<DirectLink> by_host_;  // The same ranks, with those of each host next to each other.
  // These two exist if reductions are hierarchical.
  std::unique_ptr<Link> within_host_;
  std::unique_ptr<Link> across_hosts_;
  /// Whether the ranks alternate between the hosts. Then a rank's part of its host's part of a tensor is its part of
  /// the whole, and so `reduce_scatter` and `all_gather` are hierarchical too.
  bool alternates_hosts_ = false;
};

}  // namespace stoker
