#include "stoker/comm/host_transport.h"

#include <algorithm>
#include <map>

#include "stoker/comm/traffic.h"

namespace stoker {

int HostTransport::reserve_tags() {
  // The first range belongs to the world group and is permanent. The others are reused in rotation, by engines that are
  // created much later.
  static int count = -1;
  return kTagsPerTransport * (++count == 0 ? 1 : 2 + count % (kMaxTransports - 1));
}

HostTransport::HostTransport(const std::vector<int64_t>& members, int64_t rank, int first_tag)
    : members_(members.begin(), members.end()),
      rank_(rank),
      first_tag_(first_tag),
      all_(std::make_unique<DirectLink>(members_)) {
  std::map<int, size_t> numbers;  // The hosts are numbered in the order of their first members.
  std::vector<std::vector<int>> hosts;
  for (int64_t i = 0; const int member : members_) {
    const auto [host, is_new] = numbers.try_emplace(host_of(i++), hosts.size());
    (is_new ? hosts.emplace_back() : hosts[host->second]).push_back(member);
  }
  std::vector<int> sorted;
  for (const std::vector<int>& host : hosts) sorted.insert(sorted.end(), host.begin(), host.end());
  by_host_ = std::make_unique<DirectLink>(sorted);
  if (hosts.size() == 1) return;

  // No timeout covers the creation of an MPI communicator, so the ranks first wait for each other.
  all_reduce(at::zeros({1}), WireDtype::kExact)->wait();
  all_ = std::make_unique<MpiLink>(members_);
  const std::vector<int>& own = hosts[numbers[host_of(rank)]];
  if (own.size() == 1 || std::ranges::any_of(hosts, [&](const auto& host) { return host.size() != own.size(); }))
    return;

  within_host_ = std::make_unique<DirectLink>(own);
  std::vector<int> counterparts;
  counterparts.reserve(hosts.size());
  for (const std::vector<int>& host : hosts) counterparts.push_back(host[static_cast<size_t>(within_host_->rank())]);
  across_hosts_ = std::make_unique<MpiLink>(counterparts);
  alternates_hosts_ = true;
  for (size_t i = 0; i < members_.size(); ++i)
    alternates_hosts_ &= members_[i] == hosts[i % hosts.size()][i / hosts.size()];
}

int HostTransport::host_of(int64_t rank) const {
  return messenger().membership().hosts[static_cast<size_t>(in_job(rank))];
}

std::unique_ptr<Work> HostTransport::reduce_scatter(const at::Tensor& tensor, WireDtype wire) {
  return start([&, whole = tensor.detach()](Collective& stages) {
    if (alternates_hosts_) {
      within_host_->reduce_scatter(stages, whole, WireDtype::kExact);
      across_hosts_->reduce_scatter(stages, within_host_->owned(whole), wire);
    } else {
      all_->reduce_scatter(stages, whole, wire);
    }
  });
}

std::unique_ptr<Work> HostTransport::all_gather(const at::Tensor& tensor) {
  return start([&, whole = tensor.detach()](Collective& stages) {
    if (alternates_hosts_) {
      across_hosts_->all_gather(stages, within_host_->owned(whole));
      within_host_->all_gather(stages, whole);
    } else {
      all_->all_gather(stages, whole);
    }
  });
}

std::unique_ptr<Work> HostTransport::all_reduce(const at::Tensor& tensor, WireDtype wire) {
  return start([&, whole = tensor.detach()](Collective& stages) {
    if (whole.nbytes() <= traffic::kSmallBytes) {
      by_host_->all_reduce_small(stages, whole);
    } else if (within_host_) {
      within_host_->reduce_scatter(stages, whole, WireDtype::kExact);
      across_hosts_->all_reduce(stages, within_host_->owned(whole), wire);
      within_host_->all_gather(stages, whole);
    } else {
      all_->all_reduce(stages, whole, wire);
    }
  });
}

std::unique_ptr<Work> HostTransport::broadcast(const at::Tensor& tensor) {
  return start([&](Collective& stages) { all_->broadcast(stages, tensor.detach()); });
}

std::unique_ptr<Work> HostTransport::all_to_all(const Parts& sent, const Parts& received) {
  std::unique_ptr<Work> work = start([&](Collective& stages) { all_->exchange(stages, sent, received); });
  received.of(rank_).copy_(sent.of(rank_));
  return work;
}

Json HostTransport::reduce(Json value, const std::function<void(Json&, const Json&)>& add) {
  Exchange exchange(next_tag());
  for (int64_t bit = 1; bit < std::ssize(members_); bit *= 2) {
    if ((rank_ & bit) != 0) {
      std::vector<uint8_t> bytes = Json::to_cbor(value);
      size_t size = bytes.size();
      exchange.send(in_job(rank_ - bit), bytes_of(&size, 1));
      exchange.send(in_job(rank_ - bit), bytes_of(bytes.data(), size));
      exchange.wait();
      return nullptr;
    }
    if (rank_ + bit >= std::ssize(members_)) continue;
    size_t size = 0;
    exchange.receive(in_job(rank_ + bit), bytes_of(&size, 1));
    exchange.wait();
    std::vector<uint8_t> bytes(size);
    exchange.receive(in_job(rank_ + bit), bytes_of(bytes.data(), size));
    exchange.wait();
    add(value, Json::from_cbor(bytes));
  }
  return value;
}

std::unique_ptr<Work> HostTransport::start(const std::function<void(Collective&)>& build) {
  auto collective = std::make_unique<Collective>(next_tag());
  build(*collective);
  collective->poll();
  return collective;
}

int HostTransport::next_tag() {
  started_ = (started_ + 1) % kTagsPerTransport;
  return first_tag_ + started_;
}

}  // namespace stoker
