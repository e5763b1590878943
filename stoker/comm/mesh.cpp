#include "stoker/comm/mesh.h"

#include <algorithm>
#include <map>

#include "stoker/base/error.h"
#include "stoker/base/range.h"

namespace stoker {
namespace {

/// Returns the ranks in the order in which they fill a mesh: host by host, starting with the leader's.
std::vector<int64_t> order_by_host(const Group& world) {
  std::map<int64_t, int64_t> first_on_host;
  std::vector<int64_t> order = Range{0, world.size()}.numbers();
  for (const int64_t rank : order) first_on_host.try_emplace(world.host_of(rank), rank);
  std::ranges::stable_sort(order, {}, [&](int64_t rank) { return first_on_host[world.host_of(rank)]; });
  return order;
}

/// Returns the indices of `ranks` with the first rank of every host in front, then the second, and so on. In that
/// order, the shards that a group reduces within a host are contiguous; see `HostTransport`.
std::vector<int64_t> alternate_hosts(const Group& world, const std::vector<int64_t>& ranks) {
  std::map<int64_t, int64_t> seen;
  std::vector<int64_t> places;
  places.reserve(ranks.size());
  for (const int64_t rank : ranks) places.push_back(seen[world.host_of(rank)]++);
  std::vector<int64_t> indices = Range{0, std::ssize(ranks)}.numbers();
  std::ranges::stable_sort(indices, {}, [&](int64_t i) { return places[static_cast<size_t>(i)]; });
  return indices;
}

}  // namespace

MeshShape::MeshShape() : PerAxis() {
  for (const Axis& axis : kAxes) this->*axis.size = 1;
}

int64_t MeshShape::ranks() const {
  int64_t product = 1;
  for (const Axis& axis : kAxes) product *= this->*axis.size;
  return product;
}

std::string MeshShape::str() const {
  std::vector<std::string> parts;
  for (const Axis& axis : kAxes) {
    if (this->*axis.size > 1) parts.push_back(fmt::format("{} {}", axis.name, this->*axis.size));
  }
  return parts.empty() ? "one rank" : fmt::format("{}", fmt::join(parts, " × "));
}

Mesh::Mesh(Group ranks, const MeshShape& shape) : world(std::move(ranks)) {
  if (shape.ranks() != world.size())
    throw Error("a mesh of {} ranks cannot be made of {}", shape.ranks(), world.size());

  const std::vector<int64_t> order = order_by_host(world);
  const int64_t own = std::ranges::find(order, world.rank()) - order.begin();
  const auto line_through = [&](int64_t place, int64_t stride, int64_t size) {
    const int64_t first = place - place / stride % size * stride;
    std::vector<int64_t> members;
    for (const int64_t i : Range{0, size}.numbers()) members.push_back(order[static_cast<size_t>(first + i * stride)]);
    return members;
  };
  for (int64_t stride = world.size(); const Axis& axis : kAxes) {
    stride /= shape.*axis.size;
    this->*axis.group = world.select(line_through(own, stride, shape.*axis.size));
  }

  // Stages that share a weight must own the same shard of it, so every group of replicas takes the first one's order.
  const int64_t count = shape.data * shape.sequence;
  const std::vector<int64_t> line = line_through(own, shape.tensor, count);
  std::vector<int64_t> members = alternate_hosts(world, line_through(0, shape.tensor, count));
  for (int64_t& member : members) member = line[static_cast<size_t>(member)];
  replicas = world.select(members);
}

Mesh Mesh::fake(const MeshShape& shape, int64_t pipeline_rank) {
  Mesh mesh;
  for (const Axis& axis : kAxes) mesh.*axis.group = Group::fake({0, shape.*axis.size});
  mesh.pipeline = Group::fake({pipeline_rank, shape.pipeline});
  mesh.world = Group::fake({pipeline_rank * shape.ranks() / shape.pipeline, shape.ranks()});
  mesh.replicas = Group::fake({0, shape.data * shape.sequence});
  return mesh;
}

MeshShape Mesh::shape() const {
  MeshShape sizes;
  for (const Axis& axis : kAxes) sizes.*axis.size = (this->*axis.group).size();
  return sizes;
}

}  // namespace stoker
