#include "stoker/comm/link.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "stoker/base/error.h"
#include "stoker/comm/traffic.h"

namespace stoker {
namespace {

int64_t size_in_bytes(const at::Tensor& tensor) { return static_cast<int64_t>(tensor.nbytes()); }

/// Returns a buffer in which `tensor` is sent. Unless the wire's type is narrower, it is the tensor itself.
at::Tensor wire_buffer(Collective& collective, const at::Tensor& tensor, WireDtype wire) {
  if (wire == WireDtype::kExact || tensor.scalar_type() == at::kBFloat16) return tensor;
  return collective.scratch(at::empty_like(tensor, at::kBFloat16));
}

/// Returns the tensor in which to add to `tensor`: itself, or for a half-precision one, a copy in float32.
at::Tensor accumulator_for(const at::Tensor& tensor) {
  return at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

Mpi::Buffer mpi_buffer(const Parts& parts) {
  const at::Tensor& tensor = parts.tensor;
  if (tensor.numel() > std::numeric_limits<int>::max()) {
    throw Error(
        "a collective between machines can have 2^31 - 1 elements; got {}. Split the layer with parallel.tensor",
        tensor.numel());
  }
  Mpi::Buffer buffer{tensor.data_ptr(), static_cast<int>(tensor.element_size()), static_cast<int>(tensor.numel())};
  for (const Range range : parts.ranges) {
    buffer.counts.push_back(static_cast<int>(range.size()));
    buffer.offsets.push_back(static_cast<int>(range.begin));
  }
  return buffer;
}

}  // namespace

Link::Link(std::vector<int> members)
    : members_(std::move(members)),
      rank_(std::ranges::find(members_, messenger().membership().rank) - members_.begin()) {}

Parts Link::even_parts(const at::Tensor& tensor) const {
  Parts parts{tensor};
  for (int64_t rank = 0; rank < size(); ++rank) parts.ranges.push_back(Range{0, tensor.numel()}.part(rank, size()));
  return parts;
}

void Link::reduce_scatter(Collective& collective, const at::Tensor& tensor, WireDtype wire) {
  const at::Tensor own = owned(tensor);
  const at::Tensor sent = wire_buffer(collective, tensor, wire);
  const at::Tensor others = collective.scratch(sent.new_empty({size() - 1, own.numel()}));
  std::vector<int64_t> sizes(members_.size(), own.numel());
  sizes[static_cast<size_t>(rank_)] = 0;

  if (!sent.is_same(tensor)) collective.then([=](Exchange& /*unused*/) { sent.copy_(tensor); });
  exchange(collective, even_parts(sent), Parts::of_sizes(others.view(-1), sizes));
  collective.then([=](Exchange& /*unused*/) {
    const at::Tensor sum = others.size(0) > 1 ? accumulator_for(own) : own;
    for (const at::Tensor& term : others.unbind()) sum.add_(term);
    own.copy_(sum);
  });
}

void Link::all_reduce(Collective& collective, const at::Tensor& tensor, WireDtype wire) {
  reduce_scatter(collective, tensor, wire);
  // The rank's own part is rounded too, so that all ranks hold the same values.
  const at::Tensor sent = wire_buffer(collective, tensor, wire);
  collective.then([to = owned(sent), from = owned(tensor)](Exchange& /*unused*/) { to.copy_(from); });
  all_gather(collective, sent);
  collective.then([=](Exchange& /*unused*/) { tensor.copy_(sent); });
}

void DirectLink::all_gather(Collective& collective, const at::Tensor& tensor) {
  const Parts parts = even_parts(tensor);
  exchange(collective, {tensor, std::vector(parts.ranges.size(), parts.ranges[static_cast<size_t>(rank())])}, parts);
}

void DirectLink::broadcast(Collective& collective, const at::Tensor& tensor) {
  // A rank's parent has its number without the lowest set bit, and its children have one lower bit more.
  const int64_t lowest_bit = rank() == 0 ? int64_t{1} << traffic::depth(size()) : rank() & -rank();
  if (rank() > 0) {
    collective.then([=, parent = in_job(rank() - lowest_bit)](Exchange& to) { to.receive(parent, bytes_of(tensor)); });
  }
  collective.then([=, this](Exchange& to) {
    for (int64_t bit = lowest_bit / 2; bit > 0; bit /= 2) {
      if (rank() + bit < size()) to.send(in_job(rank() + bit), bytes_of(tensor));
    }
  });
}

void DirectLink::exchange(Collective& collective, const Parts& sent, const Parts& received) {
  collective.then([=, this](Exchange& messages) {
    // Each rank starts with a different peer, so that none gets all messages at once.
    for (int64_t step = 1; step < size(); ++step) {
      const int64_t peer = (rank() + step) % size();
      messages.receive(in_job(peer), bytes_of(received.of(peer)));
      messages.send(in_job(peer), bytes_of(sent.of(peer)));
    }
  });
}

void DirectLink::all_reduce_small(Collective& collective, const at::Tensor& tensor) const {
  const at::Tensor sum = accumulator_for(tensor);
  const at::Tensor theirs = collective.scratch(at::empty_like(sum));
  const auto send = [&](int64_t peer) {
    collective.then([=, to = in_job(peer)](Exchange& messages) { messages.send(to, bytes_of(sum)); });
  };
  const auto add_from = [&](int64_t peer, bool sends_too) {
    collective.then([=, other = in_job(peer)](Exchange& messages) {
      messages.receive(other, bytes_of(theirs));
      if (sends_too) messages.send(other, bytes_of(sum));
    });
    collective.then([=](Exchange& /*unused*/) { sum.add_(theirs); });
  };

  // The rounds need a power of two of ranks. So among the first few, each even rank acts for its odd neighbour.
  const auto active = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size())));
  const int64_t pairs = size() - active;
  const bool is_paired = rank() < 2 * pairs;
  if (is_paired && rank() % 2 == 1) {
    send(rank() - 1);
    collective.then([=, from = in_job(rank() - 1)](Exchange& messages) { messages.receive(from, bytes_of(sum)); });
  } else {
    if (is_paired) add_from(rank() + 1, /*sends_too=*/false);
    const int64_t place = is_paired ? rank() / 2 : rank() - pairs;
    for (int64_t bit = 1; bit < active; bit *= 2)
      add_from((place ^ bit) + std::min(place ^ bit, pairs), /*sends_too=*/true);
    if (is_paired) send(rank() + 1);
  }
  collective.then([=](Exchange& /*unused*/) { tensor.copy_(sum); });
}

void MpiLink::all_reduce(Collective& collective, const at::Tensor& tensor, WireDtype wire) {
  // MPI has no 16-bit floats, and Rabenseifner's algorithm needs an element for each rank.
  const bool is_full = tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble;
  if (wire != WireDtype::kExact || !is_full || tensor.numel() < size()) {
    Link::all_reduce(collective, tensor, wire);
    return;
  }
  in_turn(collective, 2 * traffic::of_parts(size_in_bytes(tensor), size()).bytes,
          [this, tensor, buffer = mpi_buffer({tensor})] { return communicator_->all_reduce(buffer); });
}

void MpiLink::all_gather(Collective& collective, const at::Tensor& tensor) {
  in_turn(collective, traffic::of_parts(size_in_bytes(tensor), size()).bytes,
          [this, tensor, buffer = mpi_buffer(even_parts(tensor))] { return communicator_->all_gather(buffer); });
}

void MpiLink::broadcast(Collective& collective, const at::Tensor& tensor) {
  in_turn(collective, traffic::of_parts(size_in_bytes(tensor), size()).bytes,
          [this, tensor, buffer = mpi_buffer({tensor})] { return communicator_->broadcast(buffer); });
}

void MpiLink::exchange(Collective& collective, const Parts& sent, const Parts& received) {
  std::array buffers{mpi_buffer(sent), mpi_buffer(received)};
  for (Mpi::Buffer& buffer : buffers) buffer.counts[static_cast<size_t>(rank())] = 0;
  in_turn(collective, sent.bytes_except(rank()),
          [this, sent, received, buffers] { return communicator_->all_to_all(buffers[0], buffers[1]); });
}

void MpiLink::in_turn(Collective& collective, int64_t bytes_sent, std::function<Messenger::Request()> start) {
  traffic::count({bytes_sent});
  collective.then_mpi([this, turn = appended_++, start = std::move(start)]() -> std::optional<Messenger::Request> {
    if (started_ != turn) return std::nullopt;
    ++started_;
    return start();
  });
}

}  // namespace stoker
