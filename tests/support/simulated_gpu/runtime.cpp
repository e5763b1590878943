// The simulated GPU's memory, streams and events.
#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <chrono>
#include <cstring>
#include <mutex>
#include <set>

#include "stoker/comm/communicator.h"
#include "tests/support/simulated_gpu/internal.h"

namespace stoker::test::simulated_gpu {
namespace {

struct Machine {
  std::recursive_mutex mutex;
  int64_t gpus = 0;
  int64_t memory_bytes = int64_t{8} << 30;
  int64_t live = 0;
  int64_t peak = 0;
  std::map<const void*, int64_t> blocks;
  std::set<const void*> pinned;
  Counts counts;
  double finished_at = 0;  ///< The host has waited for all work up to this time.
};

/// Returns the machine, which is never destroyed because tensors may be freed while the process exits.
Machine& machine() {
  static auto* all = new Machine;
  return *all;
}

thread_local c10::DeviceIndex current_device = 0;
thread_local c10::StreamId current_stream = 0;

class DeviceMemory final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    const std::scoped_lock lock(machine().mutex);
    const auto bytes = static_cast<int64_t>(size);
    TORCH_CHECK_WITH(OutOfMemoryError, machine().live + bytes <= machine().memory_bytes, "The GPU is out of memory.");
    void* data = c10::alloc_cpu(size);
    if (data != nullptr) {
      std::memset(data, 0xff, size);  // Memory that is read before it is written is NaN.
      machine().blocks[data] = bytes;
    }
    machine().peak = std::max(machine().peak, machine().live += bytes);
    return {other_address(data), data, release, {kType, current_device}};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(other_address(to), other_address(from), bytes);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {
    const std::scoped_lock lock(machine().mutex);
    machine().peak = machine().live;
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override {
    const std::scoped_lock lock(machine().mutex);
    c10::CachingDeviceAllocator::DeviceStats statistics;
    statistics.allocated_bytes[0].current = statistics.reserved_bytes[0].current = machine().live;
    statistics.allocated_bytes[0].peak = machine().peak;
    return statistics;
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex /*device*/) override {
    const std::scoped_lock lock(machine().mutex);
    return {machine().memory_bytes - machine().live, machine().memory_bytes};
  }

 private:
  static void release(void* data) {
    const std::scoped_lock lock(machine().mutex);
    machine().live -= machine().blocks.extract(data).mapped();
    c10::free_cpu(data);
  }
};

class PinnedMemory final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const std::scoped_lock lock(machine().mutex);
    void* data = c10::alloc_cpu(bytes + 1);
    machine().pinned.insert(data);
    return {data, data, release, at::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void release(void* data) {
    const std::scoped_lock lock(machine().mutex);
    machine().pinned.erase(data);
    c10::free_cpu(data);
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return static_cast<c10::DeviceIndex>(machine().gpus); }
  c10::DeviceIndex getCurrentDevice() const override { return current_device; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*device*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* allocator = new PinnedMemory;
    return allocator;
  }
  bool isPinnedPtr(const void* data) const override {
    const std::scoped_lock lock(machine().mutex);
    return machine().pinned.contains(data);
  }
};

/// An event is the time at which it was recorded, in milliseconds. It is complete only once the host has waited for it.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 8; }
  c10::Device getDevice() const override { return {kType, current_device}; }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kType, std::exchange(current_device, device.index())};
  }
  void setDevice(c10::Device device) const override { current_device = device.index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current_device = device.index(); }

  c10::Stream getStream(c10::Device device) const override { return stream(device, current_stream); }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_high_priority*/) const override {
    return stream(device, 1);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(current_stream, next.id()));
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { wait_until(now()); }
  void synchronizeDevice(c10::DeviceIndex /*device*/) const override { wait_until(now()); }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new double;
    time_of(*event) = now();
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<double*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* event) const override {
    const std::scoped_lock lock(machine().mutex);
    return time_of(event) <= machine().finished_at;
  }
  void synchronizeEvent(void* event) const override { wait_until(time_of(event)); }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    return time_of(end) - time_of(start);
  }

 private:
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {kType, device.has_index() ? device.index() : current_device}, id);
  }
  static double& time_of(void* event) { return *static_cast<double*>(event); }
  static double now() {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }
  static void wait_until(double time) {
    const std::scoped_lock lock(machine().mutex);
    ++machine().counts.synchronizations;
    machine().finished_at = std::max(machine().finished_at, time);
  }
};

void register_backend() {
  c10::register_privateuse1_backend("simulated");
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  static const c10::impl::DeviceGuardImplRegistrar kGuard(kType, new Guard);
  c10::SetAllocator(kType, device_allocator());
  register_operators();
  register_kernels();
  register_flash_attention();
  register_autocast();
  set_gpu_backend(connect_backend);
}

}  // namespace

void set_count(int64_t gpus) {
  static std::once_flag once;
  std::call_once(once, register_backend);
  machine().gpus = gpus;
}

void set_memory_bytes(int64_t bytes) { machine().memory_bytes = bytes; }

Counts take_counts() {
  const std::scoped_lock lock(machine().mutex);
  return std::exchange(machine().counts, {});
}

void note(const std::function<void(Counts&)>& change) {
  const std::scoped_lock lock(machine().mutex);
  change(machine().counts);
}

c10::Allocator* device_allocator() {
  static auto* allocator = new DeviceMemory;
  return allocator;
}

at::Tensor host_view(const at::Tensor& tensor) {
  const c10::Storage& memory = tensor.storage();
  const c10::Storage alias({}, memory.nbytes(), {other_address(memory.data()), at::kCPU});
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(alias), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return view;
}

at::Tensor device_copy(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
  at::Tensor copy = at::empty_strided(dense.sizes(), dense.strides(), dense.options().device(kType));
  host_view(copy).copy_(dense);
  return copy;
}

}  // namespace stoker::test::simulated_gpu
