#include "stoker/engine/scattered.h"

#include <algorithm>
#include <map>
#include <set>

namespace stoker {
namespace {

Json describe(const Piece& piece) {
  const std::optional<Range>& range = piece.slice.range;
  return {{"name", piece.name},
          {"type", piece.values.scalar_type()},
          {"shape", piece.whole_shape},
          {"channels_last", piece.is_channels_last},
          {"dimension", piece.slice.dimension},
          {"range", range ? Json{range->begin, range->end} : Json()},
          {"first", piece.first},
          {"size", piece.values.numel()}};
}

Piece piece_in(const Json& description) {
  const Json& range = description["range"];
  return {description["name"],
          {},
          description["shape"],
          {description["dimension"], range.is_null() ? std::nullopt : std::optional(Range{range[0], range[1]})},
          description["first"],
          description["channels_last"]};
}

/// The piece's slice, with its dimensions in the order in which it counts elements.
at::Tensor ordered_slice(const at::Tensor& whole, const Piece& piece) {
  const at::Tensor part = piece.slice.of(whole);
  return piece.is_channels_last ? part.permute({0, 2, 3, 1}) : part;
}

}  // namespace

at::Tensor Scattered::Whole::allocate() const {
  return at::empty(any().whole_shape, type,
                   any().is_channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

Scattered::Scattered(const std::vector<Piece>& own, Group group, Post& post) : group_(std::move(group)), post_(post) {
  Json descriptions = Json::array();
  std::ranges::transform(own, std::back_inserter(descriptions), describe);
  std::map<std::string, Whole> by_name;
  std::set<std::string> seen;
  for (int64_t rank = 0; const Json& theirs : group_.gather(descriptions)) {
    for (size_t i = 0; i < theirs.size(); ++i) {
      Whole& whole = by_name[theirs[i]["name"]];
      whole.type = theirs[i]["type"];
      whole.parts.push_back({rank, rank == group_.rank() ? own[i] : piece_in(theirs[i]), theirs[i]["size"],
                             !seen.insert(theirs[i].dump()).second});
    }
    ++rank;
  }
  for (auto& [name, whole] : by_name) wholes_.push_back(std::move(whole));
  std::ranges::stable_sort(wholes_, std::greater(), [](const Whole& whole) { return c10::elementSize(whole.type); });
}

NamedTensors Scattered::outline() const {
  NamedTensors all;
  for (const Whole& whole : wholes_)
    all.emplace_back(whole.any().name, at::empty({}, whole.type).expand(whole.any().whole_shape));
  return all;
}

TensorStream Scattered::stream() const {
  return {outline(), [this](const TensorStream::Sink& sink) {
            for (const Whole& whole : wholes_) {
              if (const at::Tensor tensor = gather(whole); tensor.defined()) sink(tensor);
            }
          }};
}

at::Tensor Scattered::gather(const Whole& whole) const {
  const at::Tensor tensor = group_.is_leader() ? whole.allocate() : at::Tensor();
  for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
    if (is_repeat) continue;
    if (group_.is_leader()) {
      const at::Tensor target = ordered_slice(tensor, piece);
      const at::Tensor dense = target.contiguous();
      dense.view(-1).narrow(0, piece.first, size).copy_(rank == 0 ? piece.values : post_.receive({rank}).at(0));
      target.copy_(dense);
    } else if (rank == group_.rank()) {
      post_.send({piece.values.cpu()}, {0});
      post_.flush();
    }
  }
  return tensor;
}

void Scattered::fill(const TensorFeed& feed) const {
  std::set<std::string> names;
  for (const auto& [name, load] : feed) names.insert(name);
  names = group_.share(names);
  for (const Whole& whole : wholes_) {
    if (!names.contains(whole.any().name)) continue;
    const at::Tensor tensor = group_.is_leader() ? whole.allocate().copy_(feed.at(whole.any().name)()) : at::Tensor();
    for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
      if (!group_.is_leader()) {
        if (rank == group_.rank()) piece.values.copy_(post_.receive({0}).at(0));
        continue;
      }
      const at::Tensor values = ordered_slice(tensor, piece).reshape(-1).narrow(0, piece.first, size);
      if (rank == 0) {
        piece.values.copy_(values);
      } else {
        post_.send({values}, {rank});
        post_.flush();
      }
    }
  }
}

std::string Scattered::find_not_finite() const {
  std::string found;
  for (const Whole& whole : wholes_) {
    for (const auto& [rank, piece, size, is_repeat] : whole.parts) {
      if (!found.empty() || rank != group_.rank() || is_repeat) continue;
      if (piece.may_be_infinite ? piece.values.isnan().any().item<bool>()
                                : !std::isfinite(piece.values.sum().item<double>()))
        found = piece.name;
    }
  }
  return std::ranges::max(group_.gather(found));
}

}  // namespace stoker
