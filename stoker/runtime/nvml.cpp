#include "stoker/runtime/nvml.h"

#include <dlfcn.h>

#include <array>

namespace stoker {
namespace {

/// Calls a function of the library, and returns whether it exists and succeeds. The types of the arguments must match
/// its parameters exactly.
template <class... Args>
bool call_in_library(void* library, const char* function, Args... args) {
  void* address = library == nullptr ? nullptr : ::dlsym(library, function);
  return address != nullptr && reinterpret_cast<int (*)(Args...)>(address)(args...) == 0;
}

}  // namespace

std::unique_ptr<Gpu> Gpu::open(int index, const char* driver, const char* nvml) {
  // CUDA and NVML number GPUs differently, so the GPU is looked up by its PCI bus id.
  void* cuda = ::dlopen(driver, RTLD_NOW);
  auto gpu = std::make_unique<Gpu>();
  gpu->library_ = ::dlopen(nvml, RTLD_NOW);
  int device = 0;
  std::array<char, 96> bus_id{};
  std::array<char, 96> text{};
  const bool is_found =
      call_in_library(cuda, "cuInit", 0U) && call_in_library(cuda, "cuDeviceGet", &device, index) &&
      call_in_library(cuda, "cuDeviceGetPCIBusId", bus_id.data(), int{bus_id.size()}, device) &&
      call_in_library(gpu->library_, "nvmlInit_v2") &&
      call_in_library(gpu->library_, "nvmlDeviceGetHandleByPciBusId_v2", static_cast<const char*>(bus_id.data()),
                      &gpu->handle_) &&
      call_in_library(gpu->library_, "nvmlDeviceGetName", gpu->handle_, text.data(), unsigned{text.size()});
  if (!is_found) return nullptr;
  gpu->name_ = text.data();
  gpu->bus_id_ = bus_id.data();
  return gpu;
}

std::optional<Gpu::State> Gpu::read() const {
  struct {
    uint64_t total, free, used;
  } memory{};
  struct {
    unsigned gpu, memory;
  } percent{};
  if (!call_in_library(library_, "nvmlDeviceGetMemoryInfo", handle_, static_cast<void*>(&memory))) return std::nullopt;
  call_in_library(library_, "nvmlDeviceGetUtilizationRates", handle_,
                  static_cast<void*>(&percent));  // A MIG slice has none.
  return State{static_cast<int64_t>(memory.used), static_cast<int64_t>(memory.total), percent.gpu / 100.0};
}

int major_compute_capability(int index, const char* driver) {
  constexpr int kMajorCapability = 75;
  void* cuda = ::dlopen(driver, RTLD_NOW);
  int device = 0;
  int major = 0;
  const bool is_found = call_in_library(cuda, "cuInit", 0U) && call_in_library(cuda, "cuDeviceGet", &device, index) &&
                        call_in_library(cuda, "cuDeviceGetAttribute", &major, kMajorCapability, device);
  return is_found ? major : 0;
}

}  // namespace stoker
