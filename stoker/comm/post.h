#pragma once

#include <list>
#include <memory>

#include "stoker/comm/group.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Carries lists of tensors from one rank of a group to another. The receiver need not know their number, shapes or
/// types; they arrive as leaves that need a gradient if the originals did. Those of a GPU go through the host.
class Post {
 public:
  /// Between two ranks, the lists on one channel arrive in order. There are 16,384 channels.
  struct Address {
    int64_t rank;
    int64_t channel = 0;
  };

  /// See `Group::select`. `device` is this rank's.
  explicit Post(const Group& group, at::Device device = at::kCPU);
  Post(const Post&) = delete;
  Post& operator=(const Post&) = delete;
  ~Post();

  /// Returns at once. Leave the tensors, some of which may be undefined, alone until they have been received.
  void send(const Tensors& tensors, Address to);
  Tensors receive(Address from);
  /// Waits until all that was sent has left.
  void flush();

 private:
  struct Parcel;

  Group group_;
  at::Device device_;
  std::list<Parcel> unsent_;
};

}  // namespace stoker
