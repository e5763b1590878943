#include "stoker/comm/point_to_point.h"

#include "stoker/comm/exchange.h"
#include "stoker/comm/host_transport.h"

namespace stoker {
namespace {

/// The metadata that the receiver needs to allocate a tensor.
struct TensorMetadata {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  at::ScalarType type = at::kFloat;
  bool is_on_host = true;
  bool needs_gradient = false;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(TensorMetadata, sizes, strides, type, is_on_host, needs_gradient)
};

}  // namespace

/// A list of tensors in flight. It is sent as the length of the metadata, the metadata, and then each tensor's bytes.
struct PointToPoint::Message {
  explicit Message(int tag) : exchange(tag) {}

  size_t length = 0;
  std::vector<uint8_t> all_metadata;
  Tensors contents;
  Exchange exchange;
};

PointToPoint::PointToPoint(const Group& group, at::Device device) : group_(group.duplicate()), device_(device) {}

PointToPoint::~PointToPoint() = default;

void PointToPoint::send(const Tensors& tensors, Address to) {
  const HostTransport& link = group_.host_link();
  Message& message = pending_sends_.emplace_back(link.tag_of(to.channel));
  Json all_metadata = Json::array();
  for (const at::Tensor& tensor : tensors) {
    Json& metadata = all_metadata.emplace_back();
    if (!tensor.defined()) continue;
    const at::Tensor& dense =
        message.contents.emplace_back(tensor.detach().cpu().contiguous(tensor.suggest_memory_format()));
    metadata = TensorMetadata{dense.sizes().vec(), dense.strides().vec(), dense.scalar_type(), tensor.is_cpu(),
                              tensor.requires_grad()};
  }
  message.all_metadata = Json::to_cbor(all_metadata);
  message.length = message.all_metadata.size();

  const int peer = link.in_job(to.rank);
  message.exchange.send(peer, bytes_of(&message.length, 1));
  message.exchange.send(peer, bytes_of(message.all_metadata.data(), message.length));
  for (const at::Tensor& tensor : message.contents) message.exchange.send(peer, bytes_of(tensor));
  pending_sends_.remove_if([](Message& earlier) { return earlier.exchange.poll(); });
}

Tensors PointToPoint::receive(Address from) {
  const HostTransport& link = group_.host_link();
  Exchange exchange(link.tag_of(from.channel));
  const auto fill = [&](std::span<char> bytes) {
    exchange.receive(link.in_job(from.rank), bytes);
    exchange.wait();
  };
  size_t length = 0;
  fill(bytes_of(&length, 1));
  std::vector<uint8_t> all_metadata(length);
  fill(bytes_of(all_metadata.data(), length));

  Tensors tensors;
  for (const Json& written : Json::from_cbor(all_metadata)) {
    at::Tensor& tensor = tensors.emplace_back();
    if (written.is_null()) continue;
    const TensorMetadata metadata = written;
    tensor = at::empty_strided(metadata.sizes, metadata.strides, metadata.type);
    fill(bytes_of(tensor));
    if (!metadata.is_on_host) tensor = tensor.to(device_);
    tensor.requires_grad_(metadata.needs_gradient);
  }
  pending_sends_.remove_if([](Message& earlier) { return earlier.exchange.poll(); });
  return tensors;
}

void PointToPoint::flush() {
  for (; !pending_sends_.empty(); pending_sends_.pop_front()) pending_sends_.front().exchange.wait();
}

}  // namespace stoker
