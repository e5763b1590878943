#pragma once

#include <functional>
#include <vector>

#include "stoker/comm/group.h"
#include "stoker/comm/nccl.h"

namespace stoker {

/// An ordered connection between the GPUs of some ranks: LibTorch's `ProcessGroupNCCL`. Its watchdog thread ends the
/// process if NCCL reports an error, or if an operation outlasts the job's timeout.
class Communicator {
 public:
  /// Passes bytes from rank 0 to the other ranks through the host. Every rank calls it, and gets rank 0's argument.
  using Share = std::function<std::vector<uint8_t>(const std::vector<uint8_t>&)>;

  /// Connects to the other ranks, all of which must do so at the same point of the program.
  Communicator(Group::Place place, at::Device device, const Share& share);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  c10d::Backend* operator->() const { return backend_.get(); }

 private:
  GpuBackend backend_;
};

/// Whether this build and its LibTorch can connect GPUs.
bool has_nccl();

/// Makes communicators from now on with `connect` instead of NCCL. A private-use LibTorch back end needs this.
void set_gpu_backend(decltype(&stoker_nccl) connect);

}  // namespace stoker
