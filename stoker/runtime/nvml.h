#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace stoker {

/// Reads a GPU's state through NVML, NVIDIA's management library. NVML comes with the driver, so it is loaded at run
/// time.
class Gpu {
 public:
  struct State {
    int64_t used_bytes = 0;  ///< The memory that all processes use together.
    int64_t total_bytes = 0;
    double utilization = 0;  ///< The fraction of time that the GPU is busy, from 0 to 1.
  };

  /// Opens the GPU with CUDA's device number `index`. Returns null if the libraries or the GPU are missing.
  static std::unique_ptr<Gpu> open(int index, const char* driver = "libcuda.so.1",
                                   const char* nvml = "libnvidia-ml.so.1");

  const std::string& name() const { return name_; }
  /// Returns the address of the GPU on the PCI bus, such as "0000:07:00.0".
  const std::string& bus_id() const { return bus_id_; }
  std::optional<State> read() const;

 private:
  void* library_ = nullptr;
  void* handle_ = nullptr;
  std::string name_;
  std::string bus_id_;
};

/// Returns the major number of a GPU's compute capability, such as 9 for an H100, or 0 if the driver does not have it.
int major_compute_capability(int index, const char* driver = "libcuda.so.1");

}  // namespace stoker
