#pragma once

#include <vector>

#include "stoker/comm/group.h"

namespace stoker {

/// The number of ranks along each dimension of a `Mesh`.
struct MeshShape {
  int64_t data = 1;
  int64_t pipeline = 1;
  int64_t tensor = 1;

  int64_t ranks() const { return data * pipeline * tensor; }
};

/// The ranks of a job, arranged as a grid of data, pipeline and tensor parallelism. Each of those three groups holds
/// this rank and the ranks that differ from it only in that coordinate.
struct Mesh {
  Group world;
  Group data;      ///< These ranks hold the same part of the model, and process different samples.
  Group pipeline;  ///< These ranks hold different blocks of the model.
  Group tensor;    ///< These ranks hold different shards of the same layers, and process the same samples.

  Mesh() = default;
  /// Builds the groups. All ranks must call it together, and `shape.ranks()` must equal `ranks.size()`.
  Mesh(const Group& ranks, MeshShape shape);
  /// Returns a mesh of fake process groups; see `Group::fake`. This process is rank 0 of its data and tensor groups.
  static Mesh fake(MeshShape shape, int64_t pipeline_rank = 0);

  MeshShape shape() const { return {data.size(), pipeline.size(), tensor.size()}; }
};

/// Returns the ranks in the order in which they fill a mesh, given each rank's host id. The tensor coordinate varies
/// fastest and the pipeline coordinate slowest, so the ranks that communicate most share a host if they can.
std::vector<int64_t> order_by_host(const std::vector<int64_t>& hosts);

}  // namespace stoker
