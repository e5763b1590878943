#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <string>
#include <vector>

#include "stoker/base/codec.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// `auto`, `cpu`, `cuda`, `cuda:N`, or a list with one device for each rank on a host.
struct DeviceChoice {
  std::vector<std::string> names{"auto"};

  /// The device of one of a host's ranks. They take consecutive GPUs, from the first or from `cuda:N`.
  /// Throws an `OptionError` if it is not there.
  at::Device resolve(int64_t local_rank, int64_t local_ranks, int64_t gpus) const;
};

template <>
struct Codec<DeviceChoice> {
  static std::string expected() { return "auto, cpu, cuda, cuda:N or a list"; }
  static void read(const Source& source, const Registry& registry, DeviceChoice& target);
  static Value write(const DeviceChoice& choice, Selection selection);
};

/// 0 if LibTorch was built without CUDA, or finds no driver.
int64_t gpu_count();

/// Makes `device` this thread's own, with kernels that repeat their results and keep full float32 precision.
void use_device(at::Device device);

/// Tensors on their way to a GPU: through pinned memory and on a stream of their own, beside whatever is running.
class Upload {
 public:
  Upload(const NamedTensors& tensors, at::Device device);

  /// The tensors, safe to use on the caller's stream. Does not block the host.
  const NamedTensors& take() const;

 private:
  at::Device device_;
  NamedTensors tensors_;
  c10::Event arrived_;
};

}  // namespace stoker
