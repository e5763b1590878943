#pragma once

#include <list>
#include <map>
#include <memory>

#include "stoker/comm/group.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

class Communicator;

/// Sends and receives lists of tensors between two ranks of a group. The receiver need not know their number, shapes or
/// types. They arrive as autograd leaves that require a gradient if the originals did. GPU tensors go from device to
/// device on a route that has been connected, and through the host otherwise.
class PointToPoint {
 public:
  /// A peer's rank and one of 16,384 channels. Between two ranks, the lists on one channel arrive in order.
  struct Address {
    int64_t rank;
    int64_t channel = 0;
  };

  /// One direction of one channel between two ranks.
  struct Route {
    int64_t from;
    int64_t to;
    int64_t channel = 0;

    auto operator<=>(const Route&) const = default;
  };

  /// Duplicates `group`, so all ranks must create equally many; see `Group::select`. `device` is this rank's device.
  explicit PointToPoint(const Group& group, at::Device device = at::kCPU);
  PointToPoint(const PointToPoint&) = delete;
  PointToPoint& operator=(const PointToPoint&) = delete;
  ~PointToPoint();

  /// Connects the GPUs of a route's two ranks. All ranks must connect the same routes in the same order. It does
  /// nothing on a CPU. Each route gets a communicator of its own, because NCCL matches messages only by their order.
  void connect(Route route);

  /// Starts sending and returns at once. Some tensors may be undefined. Do not modify any until they have been
  /// received.
  void send(const Tensors& tensors, Address to);
  /// Blocks until the next list from that rank and channel has arrived, and returns it.
  Tensors receive(Address from);
  /// Blocks until all sends have completed. For sends from a GPU, the current stream waits instead of the host.
  void flush();

 private:
  struct Message;

  /// Returns the route's communicator, in which the sender is rank 0, or null if it has none.
  const Communicator* communicator_of(Route route) const;

  Group group_;
  at::Device device_;
  std::map<Route, std::unique_ptr<Communicator>> communicators_;
  std::list<Message> pending_sends_;
};

}  // namespace stoker
