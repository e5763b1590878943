#pragma once

#include <list>
#include <memory>

#include "stoker/comm/group.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Sends and receives lists of tensors between two ranks of a group. The receiver need not know their number, shapes or
/// types. They arrive as autograd leaves that require a gradient if the originals did. GPU tensors go through the host.
class PointToPoint {
 public:
  /// A peer's rank and one of 16,384 channels. Between two ranks, the lists on one channel arrive in order.
  struct Address {
    int64_t rank;
    int64_t channel = 0;
  };

  /// Duplicates `group`, so all ranks must create equally many; see `Group::select`. `device` is this rank's device.
  explicit PointToPoint(const Group& group, at::Device device = at::kCPU);
  PointToPoint(const PointToPoint&) = delete;
  PointToPoint& operator=(const PointToPoint&) = delete;
  ~PointToPoint();

  /// Starts sending and returns at once. Some tensors may be undefined. Do not modify any until they have been
  /// received.
  void send(const Tensors& tensors, Address to);
  /// Blocks until the next list from that rank and channel has arrived, and returns it.
  Tensors receive(Address from);
  /// Blocks until all sends have completed.
  void flush();

 private:
  struct Message;

  Group group_;
  at::Device device_;
  std::list<Message> pending_sends_;
};

}  // namespace stoker
