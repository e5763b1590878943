#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <string>
#include <vector>

#include "stoker/config/codec.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// The value of a device option: `auto`, `cpu`, `cuda`, `cuda:N`, or a list with one device for each rank on a host.
struct DeviceChoice {
  std::vector<std::string> names{"auto"};

  /// Returns the device for one of a host's ranks. Without a list, the ranks take consecutive GPUs, starting from the
  /// first or from `cuda:N`. It throws an `OptionError` if the device does not exist.
  at::Device resolve(int64_t local_rank, int64_t local_ranks, int64_t gpus) const;
};

template <>
struct Codec<DeviceChoice> {
  static std::string expected() { return "auto, cpu, cuda, cuda:N or a list"; }
  static void read(const Source& source, const Registry& registry, DeviceChoice& target);
  static Value write(const DeviceChoice& choice, Selection selection);
};

/// Returns the number of GPUs, which is 0 if LibTorch was built without CUDA or finds no driver.
int64_t gpu_count();

/// Makes `device` this thread's current device, and sets cuDNN to deterministic kernels in full float32 (no TF32).
void use_device(at::Device device);

/// An asynchronous copy of tensors to a GPU. It uses pinned memory and its own stream, so it overlaps with compute.
class Upload {
 public:
  Upload(const NamedTensors& tensors, at::Device device);

  /// Returns the GPU tensors, and makes the caller's stream wait for the copy. It does not block the host.
  const NamedTensors& take() const;

 private:
  at::Device device_;
  NamedTensors tensors_;
  c10::Event arrived_;
};

}  // namespace stoker
