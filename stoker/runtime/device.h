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

  /// Whether this asks for a GPU, or is `auto` on a machine that has one.
  bool is_gpu() const;

  /// Returns the device for one of a host's ranks. Without a list, the ranks take consecutive GPUs, starting from the
  /// first or from `cuda:N`. A rank that sees a single GPU takes that one, because a launcher such as Slurm may show
  /// each rank its own. It throws an `OptionError` if the device does not exist.
  at::Device resolve(int64_t local_rank, int64_t local_ranks, int64_t gpus) const;
};

template <>
struct Codec<DeviceChoice> {
  static std::string expected() { return "auto, cpu, cuda, cuda:N or a list"; }
  static void read(const Source& source, const Registry& registry, DeviceChoice& target);
  static Value write(const DeviceChoice& choice, Selection selection);
};

/// Returns the number of GPUs, which is 0 if LibTorch was built without CUDA or finds no driver. If the program has
/// registered a private-use LibTorch back end, as the tests do, its devices take the place of CUDA's.
int64_t gpu_count();

/// Whether every GPU that this process sees has bfloat16 instructions, as NVIDIA's do from Ampere on.
bool gpus_have_bf16();

/// Returns a name for a GPU that is the same in all processes of a host, however each of them numbers the GPUs.
std::string gpu_identity(at::Device device);

/// Returns the memory that this process's tensors can have on a GPU: what is free, and what they have already.
int64_t gpu_memory_bytes(at::Device device);

/// The settings that trade a GPU's exactness or repeatability for speed.
struct GpuTuning {
  bool tf32 = false;             ///< Whether float32 products may round their inputs to 10 bits.
  bool cudnn_benchmark = false;  ///< Whether cuDNN times its algorithms for each shape, and keeps the fastest.
};

/// Makes `device` this thread's current device. For a GPU, it also sets LibTorch to sum in float32 and to use
/// deterministic algorithms. An operator that has none is named in a warning, once.
void use_device(at::Device device, GpuTuning tuning = {});

/// Returns the stream on which this thread queues work for a GPU.
c10::Stream current_stream(at::Device device);
/// Returns another of the GPU's streams, whose work may overlap with that of the current one.
c10::Stream pool_stream(at::Device device);
/// Has `stream` wait for the work that is queued on its GPU's current stream. It does not block the host.
void wait_for_current_stream(const c10::Stream& stream);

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
