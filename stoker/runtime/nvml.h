#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace stoker {

/// A GPU as NVIDIA's management library sees it. That library comes with the driver, and so is loaded at run time.
class Gpu {
 public:
  struct State {
    int64_t used_bytes = 0;  ///< By all processes.
    int64_t total_bytes = 0;
    double utilization = 0;  ///< From 0 to 1.
  };

  /// The GPU that CUDA numbers `index`, or null if the libraries or the GPU are not there.
  static std::unique_ptr<Gpu> open(int index, const char* driver = "libcuda.so.1",
                                   const char* nvml = "libnvidia-ml.so.1");

  const std::string& name() const { return name_; }
  std::optional<State> read() const;

 private:
  void* library_ = nullptr;
  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace stoker
