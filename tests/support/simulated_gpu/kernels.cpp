// Runs Stoker's CUDA kernels on the CPU. It keeps a launch's blocks, but gives each of them only one thread.
#include "stoker/kernels/gpu/cuda/kernels.h"

#include <typeindex>

#include "stoker/kernels/gpu/launch.h"
#include "tests/support/simulated_gpu/internal.h"

namespace stoker::kernels::gpu::cuda {
namespace {

thread_local std::array<Axis, 2> current_axes;

}  // namespace

Half::Half(float value) : bits(at::Half(value).x) {}
Half::operator float() const { return at::Half(bits, at::Half::from_bits()); }
BFloat16::BFloat16(float value) : bits(at::BFloat16(value).x) {}
BFloat16::operator float() const { return at::BFloat16(bits, at::BFloat16::from_bits()); }

Axis x_axis() { return current_axes[0]; }
Axis y_axis() { return current_axes[1]; }

template <class T>
T* global_memory(Buffer buffer) {
  return static_cast<T*>(test::simulated_gpu::other_address(buffer.address));
}

template <class T, int kCount>
T* shared_memory() {
  thread_local std::array<T, kCount> memory;
  return memory.data();
}

void synchronize_block() {}

template <class T>
T shuffle_xor(T value, int /*lanes*/) {
  return value;
}

namespace {

template <class Kernel, class T>
void run_blocks(const Grid& grid, const void* arguments) {
  const auto& kernel = *static_cast<const Kernel*>(arguments);
  const auto columns = static_cast<int>(grid.blocks[0]);
  const auto rows = static_cast<int>(grid.blocks[1]);
  for (int block = 0; block < columns * rows; ++block) {
    current_axes = {Axis{0, 1, block % columns, columns}, Axis{0, 1, block / columns, rows}};
    grid.pack == 1 ? kernel.template run<T, 1>() : kernel.template run<T, 16 / sizeof(T)>();
  }
}

template <class... Kernels>
void launch_one_of(const Grid& grid, const std::type_info& kernel, const void* arguments) {
  using Instances = std::map<at::ScalarType, void (*)(const Grid&, const void*)>;
  static const std::map<std::type_index, Instances> kInstances{{typeid(Kernels),
                                                                {{at::kDouble, run_blocks<Kernels, double>},
                                                                 {at::kFloat, run_blocks<Kernels, float>},
                                                                 {at::kBFloat16, run_blocks<Kernels, BFloat16>},
                                                                 {at::kHalf, run_blocks<Kernels, Half>}}}...};
  TORCH_CHECK(grid.device.type() == test::simulated_gpu::kType, "a kernel needs tensors on the GPU");
  test::simulated_gpu::note([](test::simulated_gpu::Counts& counts) { ++counts.calls; });
  kInstances.at(kernel).at(grid.type)(grid, arguments);
}

}  // namespace
}  // namespace stoker::kernels::gpu::cuda

void stoker::test::simulated_gpu::register_kernels() {
  using namespace kernels::gpu::cuda;
  kernels::gpu::set_launcher(
      launch_one_of<AddPartialSums, ApplyDropout, ActivationGradient, Rotate, Swiglu, SwigluGradient, RowNorm,
                    RowNormGradient, RowNormSums, ChannelSums, ChannelMoments, ChannelStatistics, BatchNorm,
                    BatchNormSums, BatchNormGradient, SummarizeLogits, LogitGradient>);
}
