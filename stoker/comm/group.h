#pragma once

#include <memory>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/comm/transport.h"

namespace stoker {

/// Ranks that work together. One process is a group of one, whose collectives do nothing, so callers need not
/// tell the cases apart. Every rank must start a group's collectives in the same order. Copies are the same group.
class Group {
 public:
  /// Where a rank stands among some ranks.
  struct Place {
    int64_t rank = 0;
    int64_t size = 1;
  };

  /// This process alone.
  Group() = default;
  /// All ranks of the job. See `Job`.
  Group(Place place, Place on_host);

  int64_t rank() const { return place_.rank; }
  int64_t size() const { return place_.size; }
  /// Rank 0, which speaks and writes for all.
  bool is_leader() const { return rank() == 0; }
  Place on_host() const { return on_host_; }

  /// The same ranks, for collectives whose order is independent of this group's. Collective.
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
  /// The leader's value. Blocks.
  Json share(const Json& value) const { return gather(is_leader() ? value : Json()).front(); }

 private:
  struct Links;

  Transport& transport(const at::Tensor& tensor) const;

  Place place_;
  Place on_host_;
  std::shared_ptr<Links> links_;
};

}  // namespace stoker
