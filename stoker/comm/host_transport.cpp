#include "stoker/comm/host_transport.h"

#include <deque>
#include <functional>

#include "stoker/base/range.h"
#include "stoker/comm/exchange.h"
#include "stoker/comm/traffic.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// A collective as a list of stages. Each stage runs when the messages of the previous one have completed.
class HostTransport::Collective final : public Work {
 public:
  Collective(HostTransport& transport, const at::Tensor& tensor, WireDtype wire)
      : exchange_(transport.next_tag()),
        members_(transport.members_),
        rank_(transport.rank_),
        size_(static_cast<int>(members_.size())),
        tensor_(tensor.detach()),
        wire_tensor_(wire == WireDtype::kBf16 ? tensor_.to(at::kBFloat16) : tensor_) {}

  void start(std::initializer_list<Stage> stages) {
    stages_ = stages;
    poll();
  }

  bool poll() override {
    while (exchange_.poll()) {
      if (stages_.empty()) return true;
      const Stage stage = stages_.front();
      stages_.pop_front();
      std::invoke(stage, this);
    }
    return false;
  }

  void wait() override {
    while (!poll()) exchange_.wait();
  }

  int64_t scratch_bytes() const override {
    return static_cast<int64_t>((receive_buffer_.defined() ? receive_buffer_.nbytes() : 0) +
                                (is_compressed() ? wire_tensor_.nbytes() : 0));
  }

  void exchange_parts() {
    receive_buffer_ = at::empty({size_ - 1, part(tensor_, rank_).numel()}, wire_tensor_.options());
    for_each_peer([&](int peer) {
      receive(peer, receive_buffer_[peer < rank_ ? peer : peer - 1]);
      send(peer, part(wire_tensor_, peer));
    });
  }

  void add_parts() {
    const at::Tensor own = part(tensor_, rank_);
    for (int i = 0; i < size_ - 1; ++i) own.add_(receive_buffer_[i]);
    receive_buffer_.reset();
  }

  void gather_parts() {
    if (is_compressed()) part(wire_tensor_, rank_).copy_(part(tensor_, rank_));
    for_each_peer([&](int peer) {
      receive(peer, part(wire_tensor_, peer));
      send(peer, part(wire_tensor_, rank_));
    });
  }

  /// Copies the bf16 result back. This rank's own part is rounded too, so that all ranks hold the same values.
  void decompress() {
    if (is_compressed()) tensor_.copy_(wire_tensor_);
  }

  void exchange_full_tensors() {
    receive_buffer_ = wire_tensor_.repeat({size_, 1});
    for_each_peer([&](int peer) {
      receive(peer, receive_buffer_[peer]);
      send(peer, wire_tensor_);
    });
  }

  void add_full_tensors() {
    tensor_.copy_(receive_buffer_[0]);
    for (int i = 1; i < size_; ++i) tensor_.add_(receive_buffer_[i]);
  }

  void scatter_from_root() {
    if (rank_ == 0) {
      for_each_peer([&](int peer) { send(peer, part(tensor_, peer)); });
    } else {
      receive(0, part(tensor_, rank_));
    }
  }

 private:
  void send(int peer, const at::Tensor& tensor) {
    exchange_.send(members_[static_cast<size_t>(peer)], bytes_of(tensor));
  }
  void receive(int peer, const at::Tensor& tensor) {
    exchange_.receive(members_[static_cast<size_t>(peer)], bytes_of(tensor));
  }

  bool is_compressed() const { return !wire_tensor_.is_same(tensor_); }
  at::Tensor part(const at::Tensor& whole, int rank) const {
    return slice(whole, Range{0, whole.numel()}.part(rank, size_));
  }

  /// Each rank starts with a different peer, so that none gets all messages at once.
  template <class Body>
  void for_each_peer(const Body& body) const {
    for (int step = 1; step < size_; ++step) body((rank_ + step) % size_);
  }

  Exchange exchange_;
  std::vector<int> members_;
  int rank_;
  int size_;
  at::Tensor tensor_;
  at::Tensor wire_tensor_;
  at::Tensor receive_buffer_;
  std::deque<Stage> stages_;
};

int HostTransport::reserve_tags() {
  // The first range belongs to the world group and is permanent. The others are reused in rotation, by engines that are
  // created much later.
  static int count = -1;
  return kTagsPerTransport * (++count == 0 ? 1 : 2 + count % (kMaxTransports - 1));
}

HostTransport::HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag)
    : members_(members.begin(), members.end()), rank_(static_cast<int>(rank)), first_tag_(first_tag) {}

std::unique_ptr<Work> HostTransport::reduce_scatter(const at::Tensor& tensor, WireDtype wire) {
  return start(tensor, wire, {&Collective::exchange_parts, &Collective::add_parts});
}

std::unique_ptr<Work> HostTransport::all_gather(const at::Tensor& tensor) {
  return start(tensor, WireDtype::kExact, {&Collective::gather_parts});
}

std::unique_ptr<Work> HostTransport::all_reduce(const at::Tensor& tensor, WireDtype wire) {
  if (tensor.nbytes() <= traffic::kSmallBytes)
    return start(tensor, wire, {&Collective::exchange_full_tensors, &Collective::add_full_tensors});
  return start(
      tensor, wire,
      {&Collective::exchange_parts, &Collective::add_parts, &Collective::gather_parts, &Collective::decompress});
}

std::unique_ptr<Work> HostTransport::broadcast(const at::Tensor& tensor) {
  return start(tensor, WireDtype::kExact, {&Collective::scatter_from_root, &Collective::gather_parts});
}

std::vector<std::vector<uint8_t>> HostTransport::gather(const std::vector<uint8_t>& bytes) {
  const size_t ranks = members_.size();
  const auto own = static_cast<size_t>(rank_);
  Exchange exchange(next_tag());
  const auto swap = [&](const auto& memory_of) {
    for (size_t peer = 0; peer < ranks; ++peer) {
      if (peer == own) continue;
      exchange.receive(members_[peer], memory_of(peer));
      exchange.send(members_[peer], memory_of(own));
    }
    exchange.wait();
  };
  std::vector<size_t> sizes(ranks, bytes.size());
  swap([&](size_t rank) { return bytes_of(&sizes[rank], 1); });
  std::vector<std::vector<uint8_t>> all(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) all[rank].resize(sizes[rank]);
  all[own] = bytes;
  swap([&](size_t rank) { return bytes_of(all[rank].data(), sizes[rank]); });
  return all;
}

std::unique_ptr<Work> HostTransport::start(const at::Tensor& tensor, WireDtype wire,
                                           std::initializer_list<Stage> stages) {
  auto collective = std::make_unique<Collective>(*this, tensor, wire);
  collective->start(stages);
  return collective;
}

int HostTransport::next_tag() {
  started_ = (started_ + 1) % kTagsPerTransport;
  return first_tag_ + started_;
}

}  // namespace stoker
