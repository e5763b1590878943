#include "stoker/comm/host_transport.h"

#include <deque>
#include <functional>

#include "stoker/base/range.h"
#include "stoker/comm/exchange.h"
#include "stoker/comm/traffic.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// A list of stages. Each runs once the messages that the one before it started are through.
class HostTransport::Collective final : public Work {
 public:
  Collective(HostTransport& transport, const at::Tensor& tensor, Wire wire)
      : exchange_(transport.next_tag()),
        members_(transport.members_),
        rank_(transport.rank_),
        size_(static_cast<int>(members_.size())),
        tensor_(tensor.detach()),
        travelling_(wire == Wire::kBf16 ? tensor_.to(at::kBFloat16) : tensor_) {}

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
    return static_cast<int64_t>((inbox_.defined() ? inbox_.nbytes() : 0) +
                                (is_compressed() ? travelling_.nbytes() : 0));
  }

  void scatter_parts() {
    inbox_ = at::empty({size_ - 1, part(tensor_, rank_).numel()}, travelling_.options());
    for_each_peer([&](int peer) {
      receive(peer, inbox_[peer < rank_ ? peer : peer - 1]);
      send(peer, part(travelling_, peer));
    });
  }

  void add_parts() {
    const at::Tensor own = part(tensor_, rank_);
    for (int i = 0; i < size_ - 1; ++i) own.add_(inbox_[i]);
    inbox_.reset();
  }

  void gather_parts() {
    if (is_compressed()) part(travelling_, rank_).copy_(part(tensor_, rank_));
    for_each_peer([&](int peer) {
      receive(peer, part(travelling_, peer));
      send(peer, part(travelling_, rank_));
    });
  }

  /// The owner's part is rounded too, so that all ranks hold the same.
  void decompress() {
    if (is_compressed()) tensor_.copy_(travelling_);
  }

  void swap_wholes() {
    inbox_ = travelling_.repeat({size_, 1});
    for_each_peer([&](int peer) {
      receive(peer, inbox_[peer]);
      send(peer, travelling_);
    });
  }

  void add_wholes() {
    tensor_.copy_(inbox_[0]);
    for (int i = 1; i < size_; ++i) tensor_.add_(inbox_[i]);
  }

  void deal_parts() {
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

  bool is_compressed() const { return !travelling_.is_same(tensor_); }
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
  at::Tensor travelling_;
  at::Tensor inbox_;
  std::deque<Stage> stages_;
};

int HostTransport::reserve_tags() {
  // The first is the whole job's, and lasts. The others are taken again, by engines that come much later.
  static int count = -1;
  return kTagsEach * (++count == 0 ? 1 : 2 + count % (kMostTransports - 1));
}

HostTransport::HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag)
    : members_(members.begin(), members.end()), rank_(static_cast<int>(rank)), first_tag_(first_tag) {}

std::unique_ptr<Work> HostTransport::reduce_scatter(const at::Tensor& tensor, Wire wire) {
  return start(tensor, wire, {&Collective::scatter_parts, &Collective::add_parts});
}

std::unique_ptr<Work> HostTransport::all_gather(const at::Tensor& tensor) {
  return start(tensor, Wire::kExact, {&Collective::gather_parts});
}

std::unique_ptr<Work> HostTransport::all_reduce(const at::Tensor& tensor, Wire wire) {
  if (tensor.nbytes() <= traffic::kSmallBytes)
    return start(tensor, wire, {&Collective::swap_wholes, &Collective::add_wholes});
  return start(
      tensor, wire,
      {&Collective::scatter_parts, &Collective::add_parts, &Collective::gather_parts, &Collective::decompress});
}

std::unique_ptr<Work> HostTransport::broadcast(const at::Tensor& tensor) {
  return start(tensor, Wire::kExact, {&Collective::deal_parts, &Collective::gather_parts});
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

std::unique_ptr<Work> HostTransport::start(const at::Tensor& tensor, Wire wire, std::initializer_list<Stage> stages) {
  auto collective = std::make_unique<Collective>(*this, tensor, wire);
  collective->start(stages);
  return collective;
}

int HostTransport::next_tag() {
  started_ = (started_ + 1) % kTagsEach;
  return first_tag_ + started_;
}

}  // namespace stoker
