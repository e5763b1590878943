#include "stoker/parallel/sharded_state_dict.h"

#include <algorithm>
#include <map>
#include <set>

namespace stoker {
namespace {

Json describe(const Shard& shard) {
  const std::optional<Range>& range = shard.slice.range;
  return {{"name", shard.name},
          {"type", shard.values.scalar_type()},
          {"shape", shard.whole_shape},
          {"channels_last", shard.is_channels_last},
          {"dimension", shard.slice.dimension},
          {"range", range ? Json{range->begin, range->end} : Json()},
          {"parts", shard.slice.parts},
          {"transposed", shard.is_transposed},
          {"first", shard.first},
          {"size", shard.values.numel()}};
}

Shard shard_in(const Json& description) {
  const Json& range = description["range"];
  return {description["name"],
          {},
          description["shape"],
          {description["dimension"], range.is_null() ? std::nullopt : std::optional(Range{range[0], range[1]}),
           description["parts"]},
          description["first"],
          description["channels_last"],
          /*may_be_infinite=*/false,
          description["transposed"]};
}

/// Returns the shard's slice of `whole`, with its dimensions permuted into the order in which the shard stores its
/// elements.
at::Tensor ordered_slice(const at::Tensor& whole, const Shard& shard) {
  const at::Tensor part = shard.slice.of(shard.is_transposed ? whole.t() : whole);
  return shard.is_channels_last ? part.permute({0, 2, 3, 1}) : part;
}

}  // namespace

std::vector<int64_t> ShardedStateDict::Whole::shape() const {
  const std::vector<int64_t>& sizes = any().whole_shape;
  return any().is_transposed ? std::vector(sizes.rbegin(), sizes.rend()) : sizes;
}

at::Tensor ShardedStateDict::Whole::allocate() const {
  return at::empty(shape(), type,
                   any().is_channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

ShardedStateDict::ShardedStateDict(const std::vector<Shard>& own, Group group, PointToPoint& p2p)
    : group_(std::move(group)), p2p_(p2p) {
  Json descriptions = Json::array();
  std::ranges::transform(own, std::back_inserter(descriptions), describe);
  std::map<std::string, Whole> by_name;
  std::set<std::string> seen;
  for (int64_t rank = 0; const Json& theirs : group_.gather(descriptions)) {
    for (size_t i = 0; i < theirs.size(); ++i) {
      Whole& whole = by_name[theirs[i]["name"]];
      whole.type = theirs[i]["type"];
      whole.parts.push_back({rank, rank == group_.rank() ? own[i] : shard_in(theirs[i]), theirs[i]["size"],
                             !seen.insert(theirs[i].dump()).second});
    }
    ++rank;
  }
  for (auto& [name, whole] : by_name) wholes_.push_back(std::move(whole));
  std::ranges::stable_sort(wholes_, std::greater(), [](const Whole& whole) { return c10::elementSize(whole.type); });
}

NamedTensors ShardedStateDict::metadata() const {
  NamedTensors all;
  for (const Whole& whole : wholes_)
    all.emplace_back(whole.any().name, at::empty({}, whole.type).expand(whole.shape()));
  return all;
}

TensorStream ShardedStateDict::stream() const {
  return {metadata(), [this](const TensorStream::Sink& sink) {
            for (const Whole& whole : wholes_) {
              if (const at::Tensor tensor = gather(whole); tensor.defined()) sink(tensor);
            }
          }};
}

at::Tensor ShardedStateDict::gather(const Whole& whole) const {
  const at::Tensor tensor = group_.is_leader() ? whole.allocate() : at::Tensor();
  for (const auto& [rank, shard, size, is_repeat] : whole.parts) {
    if (is_repeat) continue;
    if (group_.is_leader()) {
      const at::Tensor target = ordered_slice(tensor, shard);
      const at::Tensor dense = target.contiguous();
      dense.view(-1).narrow(0, shard.first, size).copy_(rank == 0 ? shard.values : p2p_.receive({rank}).at(0));
      target.copy_(dense);
    } else if (rank == group_.rank()) {
      p2p_.send({shard.values.cpu()}, {0});
      p2p_.flush();
    }
  }
  return tensor;
}

void ShardedStateDict::load(const LazyStateDict& state) const {
  std::set<std::string> names;
  for (const auto& [name, load] : state) names.insert(name);
  names = group_.share(names);
  for (const Whole& whole : wholes_) {
    if (!names.contains(whole.any().name)) continue;
    const at::Tensor tensor = group_.is_leader() ? whole.allocate().copy_(state.at(whole.any().name)()) : at::Tensor();
    for (const auto& [rank, shard, size, is_repeat] : whole.parts) {
      if (!group_.is_leader()) {
        if (rank == group_.rank()) shard.values.copy_(p2p_.receive({0}).at(0));
        continue;
      }
      const at::Tensor values = ordered_slice(tensor, shard).reshape(-1).narrow(0, shard.first, size);
      if (rank == 0) {
        shard.values.copy_(values);
      } else {
        p2p_.send({values}, {rank});
        p2p_.flush();
      }
    }
  }
}

std::string ShardedStateDict::find_not_finite() const {
  std::string found;
  for (const Whole& whole : wholes_) {
    for (const auto& [rank, shard, size, is_repeat] : whole.parts) {
      if (!found.empty() || rank != group_.rank() || is_repeat) continue;
      if (shard.may_be_infinite ? shard.values.isnan().any().item<bool>()
                                : !std::isfinite(shard.values.sum().item<double>()))
        found = shard.name;
    }
  }
  return std::ranges::max(group_.gather(found));
}

}  // namespace stoker
