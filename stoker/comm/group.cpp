#include "stoker/comm/group.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/range.h"
#include "stoker/comm/gpu_transport.h"
#include "stoker/comm/host_transport.h"
#include "stoker/comm/traffic.h"

namespace stoker {
namespace {

class CompletedWork final : public Work {
 public:
  bool poll() override { return true; }
  void wait() override {}
  int64_t scratch_bytes() const override { return 0; }
};

/// The transport of a fake process group or a group of one. It counts bytes and allocates buffers, but sends nothing.
class FakeTransport final : public Transport {
 public:
  explicit FakeTransport(int64_t ranks) : ranks_(ranks) {}

  std::unique_ptr<Work> reduce_scatter(const at::Tensor& tensor, WireDtype /*wire*/) override {
    return count(tensor, traffic::of_parts);
  }
  std::unique_ptr<Work> all_gather(const at::Tensor& tensor) override { return count(tensor, traffic::of_parts); }
  std::unique_ptr<Work> all_reduce(const at::Tensor& tensor, WireDtype /*wire*/) override {
    // A real all-reduce allocates this buffer to receive the other ranks' parts.
    if (ranks_ > 1) tensor.new_empty({tensor.numel() * (ranks_ - 1) / ranks_});
    return count(tensor, traffic::of_all_reduce);
  }
  std::unique_ptr<Work> broadcast(const at::Tensor& tensor) override { return count(tensor, traffic::of_parts); }
  std::unique_ptr<Work> all_to_all(const Parts& sent, const Parts& received) override {
    received.of(0).copy_(sent.of(0));
    traffic::count({sent.bytes_except(0), ranks_ > 1 ? 1 : 0});
    return std::make_unique<CompletedWork>();
  }

 private:
  std::unique_ptr<Work> count(const at::Tensor& tensor, traffic::Cost (*sent)(int64_t, int64_t)) const {
    traffic::count(sent(static_cast<int64_t>(tensor.nbytes()), ranks_));
    return std::make_unique<CompletedWork>();
  }

  int64_t ranks_;
};

}  // namespace

struct Group::Links {
  std::unique_ptr<HostTransport> host;
  std::unique_ptr<Transport> gpu;
  std::unique_ptr<Transport> fake;  ///< A fake process group has this instead of `host` and `gpu`.
};

Group::Group(Place place, Host host) : place_(place), host_(host) {
  if (place.size == 1) return;
  const std::vector<int64_t> all = Range{0, place.size}.numbers();
  links_ = std::make_shared<Links>(std::make_unique<HostTransport>(all, place.rank, HostTransport::reserve_tags()));
}

Group Group::fake(Place place) {
  Group group;
  group.place_ = place;
  if (place.size > 1)
    group.links_ = std::make_shared<Links>(nullptr, nullptr, std::make_unique<FakeTransport>(place.size));
  return group;
}

int64_t Group::host_of(int64_t rank) const { return links_ && links_->host ? links_->host->host_of(rank) : host_.id; }

Group Group::select(const std::vector<int64_t>& ranks) const {
  const auto own = std::ranges::find(ranks, rank());
  const Place place = own == ranks.end() ? Place() : Place{own - ranks.begin(), std::ssize(ranks)};
  if (!links_ || links_->fake) return fake(place);

  Group group;
  group.place_ = place;
  group.host_ = host_;
  const int first_tag = HostTransport::reserve_tags();
  if (place.size == 1) return group;
  std::vector<int64_t> members;
  members.reserve(ranks.size());
  for (const int64_t member : ranks) members.push_back(links_->host->in_job(member));
  group.links_ = std::make_shared<Links>(std::make_unique<HostTransport>(members, place.rank, first_tag));
  return group;
}

Group Group::duplicate() const { return select(Range{0, size()}.numbers()); }

void Group::connect(at::Device device) const {
  if (links_ && links_->host && !device.is_cpu() && !links_->gpu) links_->gpu = make_gpu_transport(*this, device);
}

std::unique_ptr<Work> Group::reduce_scatter(const at::Tensor& tensor, WireDtype wire) const {
  return transport(tensor).reduce_scatter(tensor, wire);
}

std::unique_ptr<Work> Group::all_gather(const at::Tensor& tensor) const { return transport(tensor).all_gather(tensor); }

std::unique_ptr<Work> Group::all_reduce(const at::Tensor& tensor, WireDtype wire) const {
  return transport(tensor).all_reduce(tensor, wire);
}

std::unique_ptr<Work> Group::broadcast(const at::Tensor& tensor) const { return transport(tensor).broadcast(tensor); }

std::unique_ptr<Work> Group::all_to_all(const Parts& sent, const Parts& received) const {
  return transport(sent.tensor).all_to_all(sent, received);
}

Json Group::reduce(const Json& value, const std::function<void(Json&, const Json&)>& add) const {
  if (links_ && links_->host) return share(links_->host->reduce(value, add));
  Json all = value;
  for (int64_t other = 1; other < size(); ++other) add(all, value);
  return all;
}

std::vector<Json> Group::gather(const Json& value) const {
  return reduce(Json::array({value}),
                [](Json& all, const Json& more) { all.insert(all.end(), more.begin(), more.end()); });
}

Json Group::share(const Json& value) const {
  if (!links_ || links_->fake) return value;
  std::vector<uint8_t> bytes = is_leader() ? Json::to_cbor(value) : std::vector<uint8_t>();
  int64_t size = std::ssize(bytes);
  broadcast(at::from_blob(&size, {1}, at::kLong))->wait();
  bytes.resize(static_cast<size_t>(size));
  broadcast(at::from_blob(bytes.data(), {size}, at::kByte))->wait();
  return Json::from_cbor(bytes);
}

std::vector<std::string> Group::concatenate(const std::vector<std::string>& own) const {
  std::vector<std::string> all;
  for (const Json& list : gather(own)) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Transport& Group::transport(const at::Tensor& tensor) const {
  static FakeTransport alone(1);
  if (tensor.dim() != 1 || !tensor.is_contiguous()) {
    throw Error("a collective needs a flat, contiguous tensor; got {} with strides {}", tensor.sizes().vec(),
                tensor.strides().vec());
  }
  if (!links_) return alone;
  if (links_->fake) return *links_->fake;
  if (tensor.is_cpu()) return *links_->host;
  if (!links_->gpu) throw Error("a collective on {} needs Group::connect first", tensor.device().str());
  return *links_->gpu;
}

HostTransport& Group::host_link() const {
  if (!links_ || !links_->host) throw Error("a message needs another rank to go to");
  return *links_->host;
}

}  // namespace stoker
