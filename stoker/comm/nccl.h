#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <chrono>

namespace stoker {

/// What a rank needs to join a communicator between GPUs.
struct CommunicatorOptions {
  /// Carries the communicator's id. Rank 0 sets one key, and every other rank gets it.
  c10::intrusive_ptr<c10d::Store> store;
  int rank;
  int size;
  at::Device device;
  std::chrono::milliseconds timeout;  ///< An operation that takes longer ends the process.
};

using GpuBackend = c10::intrusive_ptr<c10d::Backend>;

}  // namespace stoker

/// The only export of the NCCL plug-in. It sets `backend` to a `ProcessGroupNCCL` that is connected to the other ranks.
/// This is a plug-in because it links LibTorch's CUDA libraries, which a PyTorch for CPUs does not have.
extern "C" void stoker_nccl(const stoker::CommunicatorOptions& options, stoker::GpuBackend& backend);
