#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/comm/group.h"

namespace stoker {

/// A value for each axis of a mesh. To add an axis, give it a member here and an entry in `kAxes`.
template <class T>
struct PerAxis {
  T data;      ///< These ranks hold the same part of the model, and process different samples.
  T pipeline;  ///< These ranks hold different blocks of the model.
  T tensor;    ///< These ranks hold different shards of the same layers, and process the same samples.
  T sequence;  ///< These ranks hold the same part of the model, and process different tokens of the same samples.
};

struct Axis {
  std::string_view name;  ///< It is also the key in a recipe's `parallel` section.
  int64_t PerAxis<int64_t>::* size;
  Group PerAxis<Group>::* group;
};

/// The axes, from the one whose ranks communicate least to the one whose ranks communicate most. The last one varies
/// fastest among the ranks, so its ranks share a host if they can.
inline constexpr std::array kAxes{Axis{"pipeline", &PerAxis<int64_t>::pipeline, &PerAxis<Group>::pipeline},
                                  Axis{"data", &PerAxis<int64_t>::data, &PerAxis<Group>::data},
                                  Axis{"sequence", &PerAxis<int64_t>::sequence, &PerAxis<Group>::sequence},
                                  Axis{"tensor", &PerAxis<int64_t>::tensor, &PerAxis<Group>::tensor}};

/// The number of ranks along each axis of a `Mesh`.
struct MeshShape : PerAxis<int64_t> {
  MeshShape();

  int64_t ranks() const;
  /// Names the axes that have several ranks, as in "data 2 × tensor 4".
  std::string str() const;
};

/// The ranks of a job, arranged as a grid. The group of an axis holds this rank and the ranks that differ from it only
/// in that coordinate.
struct Mesh : PerAxis<Group> {
  Group world;
  /// The data and sequence axes together. These ranks hold the same part of the model, and their gradients add up.
  /// ZeRO shards over them.
  Group replicas;

  Mesh() = default;
  /// Builds the groups. All ranks must call it together, and `shape.ranks()` must equal `ranks.size()`.
  Mesh(Group ranks, const MeshShape& shape);
  /// Returns a mesh of fake process groups; see `Group::fake`. This process is rank 0 of every axis but the pipeline.
  static Mesh fake(const MeshShape& shape, int64_t pipeline_rank = 0);

  MeshShape shape() const;
  /// Whether this rank reports the results of its samples. Of the ranks that process the same samples, only one does.
  bool reports() const { return tensor.is_leader() && sequence.is_leader() && pipeline.rank() + 1 == pipeline.size(); }
};

}  // namespace stoker
