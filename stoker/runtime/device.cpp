#include "stoker/runtime/device.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <regex>
#include <set>

namespace stoker {

at::Device DeviceChoice::resolve(int64_t local_rank, int64_t local_ranks, int64_t gpus) const {
  const bool is_list = names.size() > 1;
  if (is_list && std::ssize(names) != local_ranks) {
    throw OptionError("device", "must list one device for each of the {} ranks on this host; got {}", local_ranks,
                      names.size());
  }
  const std::string& name = names[is_list ? static_cast<size_t>(local_rank) : 0];
  if (name == "cpu" || (name == "auto" && gpus == 0)) return at::kCPU;
  if (gpus == 0) {
    throw OptionError("device", "is {}, but {}; set it to cpu", name,
                      at::detail::getCUDAHooks().isBuilt()
                          ? "no GPU was found (see nvidia-smi and CUDA_VISIBLE_DEVICES)"
                          : "this build has no CUDA (./dev builds with it where nvidia-smi shows a GPU)");
  }
  const int64_t first = name.starts_with("cuda:") ? std::stoi(name.substr(5)) : 0;
  if (const int64_t last = is_list ? first : first + local_ranks - 1; last >= gpus) {
    throw OptionError(
        "device", "is {}, so with a GPU for each rank this host needs cuda:{}, but it has {}; use fewer ranks, or cpu",
        name, last, gpus);
  }
  return {at::kCUDA, static_cast<at::DeviceIndex>(is_list ? first : first + local_rank)};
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

int64_t gpu_count() { return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0; }

void use_device(at::Device device) {
  if (device.is_cpu()) return;
  at::globalContext().lazyInitDevice(device.type());
  c10::impl::VirtualGuardImpl(device.type()).setDevice(device);
  at::globalContext().setDeterministicCuDNN(true);
  at::globalContext().setBenchmarkCuDNN(false);
  at::globalContext().setAllowTF32CuDNN(false);
}

Upload::Upload(const NamedTensors& tensors, at::Device device) : device_(device), arrived_(device.type()) {
  // Each thread keeps one stream, so that the allocator can reuse that stream's memory.
  thread_local const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
  const c10::StreamGuard on_stream(stream);
  for (const auto& [name, tensor] : tensors)
    tensors_.emplace_back(name, tensor.pin_memory().to(device, /*non_blocking=*/true));
  arrived_.record(stream);
}

const NamedTensors& Upload::take() const {
  const c10::Stream stream = c10::impl::VirtualGuardImpl(device_.type()).getStream(device_);
  arrived_.block(stream);
  for (const auto& [name, tensor] : tensors_) tensor.record_stream(stream);
  return tensors_;
}

}  // namespace stoker
