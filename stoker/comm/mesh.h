#pragma once

#include <vector>

#include "stoker/comm/group.h"

namespace stoker {

struct MeshShape {
  int64_t data = 1;
  int64_t pipeline = 1;
  int64_t tensor = 1;

  int64_t ranks() const { return data * pipeline * tensor; }
};

/// The ranks of a job as a grid. Each of the three groups has this rank, and those that differ from it in that
/// coordinate alone.
struct Mesh {
  Group world;
  Group data;      ///< They hold the same part of the model, and take different samples.
  Group pipeline;  ///< They hold different blocks.
  Group tensor;    ///< They hold different parts of the same layers, and take the same samples.

  Mesh() = default;
  /// Collective. `shape` must have as many ranks as `ranks`.
  Mesh(const Group& ranks, MeshShape shape);
  /// See `Group::pretend`. The rank is the first of its data and tensor groups.
  static Mesh pretend(MeshShape shape, int64_t pipeline_rank = 0);

  MeshShape shape() const { return {data.size(), pipeline.size(), tensor.size()}; }
};

/// The ranks in the order in which they fill a mesh, given each one's host. The tensor coordinate runs fastest and the
/// pipeline's slowest, so those that talk most share a host if they can.
std::vector<int64_t> order_by_host(const std::vector<int64_t>& hosts);

}  // namespace stoker
