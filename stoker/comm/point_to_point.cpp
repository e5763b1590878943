#include "stoker/comm/point_to_point.h"

#include "stoker/comm/communicator.h"
#include "stoker/comm/exchange.h"
#include "stoker/comm/host_transport.h"
#include "stoker/comm/traffic.h"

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

/// Returns the elements of a dense tensor in the order in which they are stored, as a list for a communicator.
Tensors as_flat_list(const at::Tensor& dense) { return {dense.as_strided({dense.numel()}, {1})}; }

}  // namespace

/// A list of tensors in flight. It is sent as the length of the metadata, the metadata, and then each tensor's bytes.
struct PointToPoint::Message {
  explicit Message(int tag) : exchange(tag) {}

  bool is_done() {
    return exchange.poll() && std::ranges::all_of(gpu_sends, [](const auto& send) { return send->isCompleted(); });
  }

  size_t length = 0;
  std::vector<uint8_t> all_metadata;
  Tensors contents;
  std::vector<c10::intrusive_ptr<c10d::Work>> gpu_sends;
  Exchange exchange;
};

PointToPoint::PointToPoint(const Group& group, at::Device device) : group_(group.duplicate()), device_(device) {}

PointToPoint::~PointToPoint() = default;

void PointToPoint::connect(Route route) {
  const bool sends = route.from == group_.rank();
  if (device_.is_cpu() || route.from == route.to || (!sends && route.to != group_.rank())) return;
  const auto share = [&](const std::vector<uint8_t>& id) {
    if (sends) send({at::tensor(id, at::kByte)}, {route.to, route.channel});
    flush();
    if (sends) return id;
    const at::Tensor bytes = receive({route.from, route.channel}).at(0);
    return std::vector(bytes.data_ptr<uint8_t>(), bytes.data_ptr<uint8_t>() + bytes.numel());
  };
  auto communicator = std::make_unique<Communicator>(Group::Place{sends ? 0 : 1, 2}, device_, share);
  // The first transfer blocks both hosts while NCCL sets it up, which could deadlock in the middle of a schedule.
  Tensors first{at::zeros({1}, device_)};
  (sends ? (*communicator)->send(first, 1, 0) : (*communicator)->recv(first, 0, 0))->wait();
  communicators_[route] = std::move(communicator);
}

const Communicator* PointToPoint::communicator_of(Route route) const {
  const auto found = communicators_.find(route);
  return found == communicators_.end() ? nullptr : found->second.get();
}

void PointToPoint::send(const Tensors& tensors, Address to) {
  const HostTransport& link = group_.host_link();
  const Communicator* gpus = communicator_of({group_.rank(), to.rank, to.channel});
  Message& message = pending_sends_.emplace_back(link.tag_of(to.channel));
  Json all_metadata = Json::array();
  for (const at::Tensor& tensor : tensors) {
    Json& metadata = all_metadata.emplace_back();
    if (!tensor.defined()) continue;
    const at::Tensor source = gpus != nullptr ? tensor.detach() : tensor.detach().cpu();
    const at::Tensor& dense = message.contents.emplace_back(source.contiguous(tensor.suggest_memory_format()));
    metadata = TensorMetadata{dense.sizes().vec(), dense.strides().vec(), dense.scalar_type(), tensor.is_cpu(),
                              tensor.requires_grad()};
  }
  message.all_metadata = Json::to_cbor(all_metadata);
  message.length = message.all_metadata.size();

  const int peer = link.in_job(to.rank);
  message.exchange.send(peer, bytes_of(&message.length, 1));
  message.exchange.send(peer, bytes_of(message.all_metadata.data(), message.length));
  for (const at::Tensor& tensor : message.contents) {
    if (tensor.is_cpu()) {
      message.exchange.send(peer, bytes_of(tensor));
    } else if (Tensors flat = as_flat_list(tensor); gpus != nullptr && tensor.numel() > 0) {
      message.gpu_sends.push_back((*gpus)->send(flat, 1, 0));
      traffic::count({static_cast<int64_t>(tensor.nbytes())});
    }
  }
  pending_sends_.remove_if([](Message& earlier) { return earlier.is_done(); });
}

Tensors PointToPoint::receive(Address from) {
  const HostTransport& link = group_.host_link();
  const Communicator* gpus = communicator_of({from.rank, group_.rank(), from.channel});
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
    const at::Device target = metadata.is_on_host ? at::kCPU : device_;
    tensor = at::empty_strided(metadata.sizes, metadata.strides,
                               at::dtype(metadata.type).device(gpus != nullptr ? target : at::kCPU));
    if (tensor.is_cpu()) {
      fill(bytes_of(tensor));
      tensor = upload(tensor, target);
    } else if (Tensors flat = as_flat_list(tensor); gpus != nullptr && tensor.numel() > 0) {
      (*gpus)->recv(flat, 0, 0)->wait();
    }
    tensor.requires_grad_(metadata.needs_gradient);
  }
  pending_sends_.remove_if([](Message& earlier) { return earlier.is_done(); });
  return tensors;
}

void PointToPoint::flush() {
  for (; !pending_sends_.empty(); pending_sends_.pop_front()) {
    pending_sends_.front().exchange.wait();
    for (const auto& send : pending_sends_.front().gpu_sends) send->wait();
  }
}

}  // namespace stoker
