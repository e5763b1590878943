#pragma once

#include <torch/library.h>

#include "stoker/comm/nccl.h"
#include "tests/support/simulated_gpu/simulated_gpu.h"

/// What the parts of the simulated GPU share.
namespace stoker::test::simulated_gpu {

/// Changes the counts under their lock.
void note(const std::function<void(Counts&)>& change);

/// Converts between a host address and a device address, which has a bit set that no valid address has.
inline void* other_address(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == nullptr ? nullptr : reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ (1ULL << 62));
}

c10::Allocator* device_allocator();
/// Returns a CPU tensor with the memory, the shape and the strides of a tensor on the device.
at::Tensor host_view(const at::Tensor& tensor);
/// Returns a copy of a CPU tensor on the current device, without counting an upload.
at::Tensor device_copy(const at::Tensor& tensor);

void register_operators();
void register_kernels();
void register_flash_attention();
void register_autocast();
void connect_backend(const CommunicatorOptions& options, GpuBackend& backend);

}  // namespace stoker::test::simulated_gpu
