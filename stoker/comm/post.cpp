#include "stoker/comm/post.h"

#include "stoker/comm/exchange.h"
#include "stoker/comm/host_transport.h"

namespace stoker {
namespace {

/// What the receiver must know to make room for a tensor.
struct Label {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  at::ScalarType type = at::kFloat;
  bool is_on_host = true;
  bool needs_gradient = false;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Label, sizes, strides, type, is_on_host, needs_gradient)
};

}  // namespace

/// The length of its labels, the labels, and then each tensor's bytes.
struct Post::Parcel {
  explicit Parcel(int tag) : exchange(tag) {}

  size_t length = 0;
  std::vector<uint8_t> labels;
  Tensors contents;
  Exchange exchange;
};

Post::Post(const Group& group, at::Device device) : group_(group.duplicate()), device_(device) {}

Post::~Post() = default;

void Post::send(const Tensors& tensors, Address to) {
  const HostTransport& link = group_.host_link();
  Parcel& parcel = unsent_.emplace_back(link.tag_of(to.channel));
  Json labels = Json::array();
  for (const at::Tensor& tensor : tensors) {
    Json& label = labels.emplace_back();
    if (!tensor.defined()) continue;
    const at::Tensor& dense =
        parcel.contents.emplace_back(tensor.detach().cpu().contiguous(tensor.suggest_memory_format()));
    label =
        Label{dense.sizes().vec(), dense.strides().vec(), dense.scalar_type(), tensor.is_cpu(), tensor.requires_grad()};
  }
  parcel.labels = Json::to_cbor(labels);
  parcel.length = parcel.labels.size();

  const int peer = link.in_job(to.rank);
  parcel.exchange.send(peer, bytes_of(&parcel.length, 1));
  parcel.exchange.send(peer, bytes_of(parcel.labels.data(), parcel.length));
  for (const at::Tensor& tensor : parcel.contents) parcel.exchange.send(peer, bytes_of(tensor));
  unsent_.remove_if([](Parcel& earlier) { return earlier.exchange.poll(); });
}

Tensors Post::receive(Address from) {
  const HostTransport& link = group_.host_link();
  Exchange exchange(link.tag_of(from.channel));
  const auto fill = [&](std::span<char> bytes) {
    exchange.receive(link.in_job(from.rank), bytes);
    exchange.wait();
  };
  size_t length = 0;
  fill(bytes_of(&length, 1));
  std::vector<uint8_t> labels(length);
  fill(bytes_of(labels.data(), length));

  Tensors tensors;
  for (const Json& written : Json::from_cbor(labels)) {
    at::Tensor& tensor = tensors.emplace_back();
    if (written.is_null()) continue;
    const Label label = written;
    tensor = at::empty_strided(label.sizes, label.strides, label.type);
    fill(bytes_of(tensor));
    if (!label.is_on_host) tensor = tensor.to(device_);
    tensor.requires_grad_(label.needs_gradient);
  }
  unsent_.remove_if([](Parcel& earlier) { return earlier.exchange.poll(); });
  return tensors;
}

void Post::flush() {
  for (; !unsent_.empty(); unsent_.pop_front()) unsent_.front().exchange.wait();
}

}  // namespace stoker
