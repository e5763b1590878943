#include "stoker/runtime/device.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <regex>
#include <set>

#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/nvml.h"

namespace stoker {
namespace {

at::DeviceType gpu_type() { return at::isPrivateUse1HooksRegistered() ? at::kPrivateUse1 : at::kCUDA; }

/// Logs each of LibTorch's warnings once. Its own handler would repeat them in every step.
class WarnOnce final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (seen_.insert(warning.msg()).second) log::warn("LibTorch: {}", warning.msg());
  }

 private:
  std::set<std::string> seen_;
};

}  // namespace

bool DeviceChoice::is_gpu() const { return names.front() == "auto" ? gpu_count() > 0 : names.front() != "cpu"; }

at::Device DeviceChoice::resolve(int64_t local_rank, int64_t local_ranks, int64_t gpus) const {
  const bool is_list = names.size() > 1;
  if (is_list && std::ssize(names) != local_ranks) {
    throw OptionError(
        "device",
        "must list one device for each rank on this host, which has {}; got {}. Change the list, or parallel.data",
        local_ranks, names.size());
  }
  const std::string& name = names[is_list ? static_cast<size_t>(local_rank) : 0];
  if (name == "cpu" || (name == "auto" && gpus == 0)) return at::kCPU;
  if (gpus == 0) {
    throw OptionError("device", "is {}, but {}; set it to cpu", name,
                      at::detail::getCUDAHooks().isBuilt()
                          ? "no GPU was found (check CUDA_VISIBLE_DEVICES, and that nvidia-smi shows a driver "
                            "that is new enough for this LibTorch's CUDA)"
                          : "this LibTorch has no CUDA (install Stoker's wheel next to PyTorch for CUDA)");
  }
  if (gpus == 1 && !name.starts_with("cuda:")) return {gpu_type(), 0};
  const int64_t first = name.starts_with("cuda:") ? std::stoi(name.substr(5)) : 0;
  if (const int64_t last = is_list ? first : first + local_ranks - 1; last >= gpus) {
    throw OptionError(
        "device", "is {}, so with a GPU for each rank this host needs {} GPUs, but it has {}; use fewer ranks, or cpu",
        name, last + 1, gpus);
  }
  return {gpu_type(), static_cast<at::DeviceIndex>(is_list ? first : first + local_rank)};
}

void Codec<DeviceChoice>::read(const Source& source, const Registry& registry, DeviceChoice& target) {
  Codec<std::vector<std::string>>::read(source, registry, target.names);
  const bool is_list = target.names.size() != 1;
  const std::regex form(is_list ? R"(cuda:\d{1,2})" : R"(auto|cpu|cuda(:\d{1,2})?)");
  const bool is_valid =
      std::ranges::all_of(target.names, [&](const std::string& name) { return std::regex_match(name, form); });
  if (!is_valid || target.names.empty() ||
      std::set(target.names.begin(), target.names.end()).size() != target.names.size()) {
    detail::fail_expected(source, is_list ? "a list of different GPUs, such as [cuda:0, cuda:2]" : expected());
  }
}

Value Codec<DeviceChoice>::write(const DeviceChoice& choice, Selection selection) {
  const Value list = Codec<std::vector<std::string>>::write(choice.names, selection);
  return list.items.size() == 1 ? list.items.front() : list;
}

int64_t gpu_count() {
  if (gpu_type() == at::kCUDA && !at::hasCUDA()) return 0;
  return at::globalContext().getAcceleratorHooksInterface(gpu_type()).deviceCount();
}

bool gpus_have_bf16() {
  if (gpu_type() != at::kCUDA) return true;
  static const bool kHaveBf16 = [] {
    constexpr int kAmpere = 8;
    for (int index = 0; index < gpu_count(); ++index) {
      if (major_compute_capability(index) < kAmpere) return false;
    }
    return true;
  }();
  return kHaveBf16;
}

std::string gpu_identity(at::Device device) {
  if (const auto gpu = device.is_cuda() ? Gpu::open(device.index()) : nullptr) return gpu->bus_id();
  return fmt::format("{} of {}", device.index(), environment_variable("CUDA_VISIBLE_DEVICES"));
}

int64_t gpu_memory_bytes(at::Device device) {
  at::globalContext().lazyInitDevice(device.type());
  const MemoryUse use = memory_use(device);
  const size_t unused = c10::getDeviceAllocator(device.type())->getMemoryInfo(device.index()).first;
  return static_cast<int64_t>(unused) + use.live + use.cached;
}

void use_device(at::Device device, GpuTuning tuning) {
  if (device.is_cpu()) return;
  at::Context& context = at::globalContext();
  context.lazyInitDevice(device.type());
  c10::impl::VirtualGuardImpl(device.type()).setDevice(device);
  context.setAllowTF32CuBLAS(tuning.tf32);
  context.setAllowTF32CuDNN(tuning.tf32);
  context.setAllowBF16ReductionCuBLAS(false);
  context.setAllowFP16ReductionCuBLAS(false);
  context.setBenchmarkCuDNN(tuning.cudnn_benchmark);
  context.setDeterministicCuDNN(true);
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);
  context.setDeterministicFillUninitializedMemory(false);
  context.setSDPUseCuDNN(false);  // cuDNN's attention makes a new plan for each shape.
  thread_local WarnOnce warn_once;
  c10::WarningUtils::set_warning_handler(&warn_once);
}

c10::Stream current_stream(at::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

c10::Stream pool_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

void wait_for_current_stream(const c10::Stream& stream) {
  c10::Event ready(stream.device_type());
  ready.record(current_stream(stream.device()));
  ready.block(stream);
}

Upload::Upload(const NamedTensors& tensors, at::Device device) : device_(device), arrived_(device.type()) {
  // Each thread keeps one stream, so that the allocator can reuse that stream's memory.
  thread_local const c10::Stream stream = pool_stream(device);
  const c10::StreamGuard on_stream(stream);
  for (const auto& [name, tensor] : tensors) tensors_.emplace_back(name, upload(tensor, device));
  arrived_.record(stream);
}

const NamedTensors& Upload::take() const {
  const c10::Stream stream = current_stream(device_);
  arrived_.block(stream);
  for (const auto& [name, tensor] : tensors_) tensor.record_stream(stream);
  return tensors_;
}

}  // namespace stoker
