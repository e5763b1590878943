#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/comm/transport.h"

namespace stoker {

class HostTransport;

/// Ranks that work together. One process is a group of one, whose collectives do nothing, so callers need not
/// tell the cases apart. Every rank must start a group's collectives in the same order. Copies are the same group.
class Group {
 public:
  /// Where a rank stands among some ranks.
  struct Place {
    int64_t rank = 0;
    int64_t size = 1;
  };

  struct Host {
    int64_t id = 0;  ///< The same for all ranks that share it.
    Place place;     ///< Among those.
  };

  /// This process alone.
  Group() = default;
  /// All ranks of the job. See `Job`.
  Group(Place place, Host host);
  /// For rehearsals: its collectives take the memory that real ones would and count their bytes, but move nothing.
  static Group pretend(Place place);

  int64_t rank() const { return place_.rank; }
  int64_t size() const { return place_.size; }
  /// Rank 0, which speaks and writes for all.
  bool is_leader() const { return rank() == 0; }
  const Host& host() const { return host_; }

  /// These ranks of the group, in this order; for any other, itself alone. The new group's collectives are independent
  /// of this one's. Nothing is sent, but all ranks of the job must make equally many.
  Group select(const std::vector<int64_t>& ranks) const;
  /// `select` of all.
  Group duplicate() const;
  /// Sets up the link between GPUs. Collective, and needed before a collective on `device`.
  void connect(at::Device device) const;

  /// See `Transport`.
  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, Wire wire = Wire::kExact) const;
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) const;
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, Wire wire = Wire::kExact) const;
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) const;

  /// Every rank's value, in rank order. Blocks. Numbers arrive exactly, NaN too.
  std::vector<Json> gather(const Json& value) const;
  /// All ranks' lists as one. Blocks.
  std::vector<std::string> concatenate(const std::vector<std::string>& own) const;
  /// The leader's value. Blocks.
  Json share(const Json& value) const { return gather(is_leader() ? value : Json()).front(); }

 private:
  friend class Post;
  struct Links;

  Transport& transport(const at::Tensor& tensor) const;
  /// For a group of several real ranks.
  HostTransport& host_link() const;

  Place place_;
  Host host_;
  std::shared_ptr<Links> links_;  // Null if there is nobody to talk to.
};

}  // namespace stoker
