#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <string>
#include <vector>

/// Each kernel exists twice: in plain ATen, for any device and type, and tuned for float32 on a CPU.
namespace stoker::kernels {

enum class Backend : uint8_t { kTuned, kAten };

inline std::vector<std::string> names_of(Backend /*unused*/) { return {"tuned", "aten"}; }

/// Selects the back end on this thread while it lives. Without one, kernels are tuned.
class BackendScope {
 public:
  explicit BackendScope(Backend backend);
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;
  ~BackendScope();

 private:
  Backend previous_;
};

/// Whether a kernel takes its tuned path for this input.
bool runs_tuned(const at::Tensor& input);

/// The widest instruction set that the tuned kernels use on this machine.
std::string instruction_set();

enum class Activation : uint8_t { kNone, kRelu };

inline at::Tensor activate(const at::Tensor& x, Activation activation) {
  return activation == Activation::kRelu ? at::relu(x) : x;
}

}  // namespace stoker::kernels
