#include "stoker/comm/mesh.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/range.h"

namespace stoker {

Mesh::Mesh(const Group& ranks, MeshShape shape) : world(ranks), data(ranks) {
  if (shape.ranks() != world.size())
    throw Error("a mesh of {} ranks cannot be made of {}", shape.ranks(), world.size());
  if (shape.data == world.size()) return;

  const std::vector<int64_t> order = order_by_host(Json(world.gather(world.host().id)));
  const int64_t own = std::ranges::find(order, world.rank()) - order.begin();
  const auto line = [&](int64_t stride, int64_t size) {
    const int64_t first = own - own / stride % size * stride;
    std::vector<int64_t> members;
    for (const int64_t i : Range{0, size}.numbers()) members.push_back(order[static_cast<size_t>(first + i * stride)]);
    return world.select(members);
  };
  tensor = line(1, shape.tensor);
  data = line(shape.tensor, shape.data);
  pipeline = line(shape.tensor * shape.data, shape.pipeline);
}

Mesh Mesh::fake(MeshShape shape, int64_t pipeline_rank) {
  Mesh mesh;
  mesh.world = Group::fake({pipeline_rank * shape.data * shape.tensor, shape.ranks()});
  mesh.data = Group::fake({0, shape.data});
  mesh.pipeline = Group::fake({pipeline_rank, shape.pipeline});
  mesh.tensor = Group::fake({0, shape.tensor});
  return mesh;
}

std::vector<int64_t> order_by_host(const std::vector<int64_t>& hosts) {
  std::vector<int64_t> order = Range{0, std::ssize(hosts)}.numbers();
  std::ranges::stable_sort(order, {}, [&](int64_t rank) {
    // Hosts are ordered by their first rank, so that the leader stays first.
    return std::ranges::find(hosts, hosts[static_cast<size_t>(rank)]);
  });
  return order;
}

}  // namespace stoker
