#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/comm/transport.h"

namespace stoker {

class HostTransport;

/// A process group: a set of ranks that run collectives together. A single process is a group of one, whose collectives
/// do nothing, so callers need no special case. Every rank must start a group's collectives in the same order. A copy
/// of a `Group` refers to the same group.
class Group {
 public:
  /// A rank's index within a set of ranks, and the size of that set.
  struct Place {
    int64_t rank = 0;
    int64_t size = 1;
  };

  /// The machine that a rank runs on.
  struct Host {
    int64_t id = 0;  ///< The id is the same for all ranks on one machine.
    Place place;     ///< This rank's place among the ranks on its machine.
  };

  /// Creates a group of this process alone.
  Group() = default;
  /// Creates the group of all ranks of the job. See `Job`.
  Group(Place place, Host host);
  /// Returns a fake process group for dry runs. Its collectives allocate the memory that real ones would and count
  /// their bytes, but send nothing.
  static Group fake(Place place);

  int64_t rank() const { return place_.rank; }
  int64_t size() const { return place_.size; }
  /// Whether this is rank 0, which logs and writes files for the whole group.
  bool is_leader() const { return rank() == 0; }
  const Host& host() const { return host_; }
  /// Returns the `Host::id` of one of the group's ranks.
  int64_t host_of(int64_t rank) const;

  /// Returns the subgroup of `ranks`, in that order. A caller that is not in `ranks` gets a group of itself alone. The
  /// new group's collectives are independent of this one's. All ranks of the job must call this equally often, and
  /// the members of a subgroup wait for each other if they are on several machines.
  Group select(const std::vector<int64_t>& ranks) const;
  /// Returns a new group of the same ranks, as `select` of all of them does.
  Group duplicate() const;
  /// Sets up NCCL between the ranks' GPUs. All ranks must call it before the first collective on `device`.
  void connect(at::Device device) const;

  /// These start an in-place collective on a flat, contiguous tensor. `Transport` describes each of them.
  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype wire = WireDtype::kExact) const;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) const;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype wire = WireDtype::kExact) const;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) const;
  std::unique_ptr<Work> all_to_all(const Parts& sent, const Parts& received) const;

  /// Combines the ranks' JSON values, and returns the result on every rank. `add(a, b)` adds to `a` the value `b` of
  /// the ranks that come next, and must be associative. It blocks.
  Json reduce(const Json& value, const std::function<void(Json&, const Json&)>& add) const;
  /// All-gathers a JSON value, and returns every rank's value in rank order. It blocks. Numbers arrive exactly, even
  /// NaN.
  std::vector<Json> gather(const Json& value) const;
  /// Returns the lists of all ranks, concatenated in rank order. It blocks.
  std::vector<std::string> concatenate(const std::vector<std::string>& own) const;
  /// Broadcasts rank 0's value and returns it on every rank. It blocks.
  Json share(const Json& value) const;

 private:
  friend class PointToPoint;
  struct Links;

  Transport& transport(const at::Tensor& tensor) const;
  /// Returns the transport for CPU tensors. It throws unless the group has several real ranks.
  HostTransport& host_link() const;

  Place place_;
  Host host_;
  std::shared_ptr<Links> links_;  // This is null in a group of one.
};

}  // namespace stoker
