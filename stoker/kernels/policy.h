#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/scoped.h"

namespace stoker::kernels {

/// Each kernel exists twice: in plain ATen, for any device and type, and tuned for float32 and bfloat16 on a CPU.
enum class Backend : uint8_t { kTuned, kAten };
inline std::vector<std::string> names_of(Backend /*unused*/) { return {"tuned", "aten"}; }

class Tap;

/// How the kernels compute. Set it with `Scoped<Policy>`.
struct Policy {
  Backend backend = Backend::kTuned;
  /// Mixed precision: products take and give this type, and so activations have it. Parameters stay float32.
  std::optional<at::ScalarType> half;
  /// If false, a norm's gain and bias are rounded to `half` too. Its statistics never are.
  bool fp32_norms = true;
  /// A flat buffer that parameters view, and an up-to-date copy of it in `half`. Other weights are cast at each use.
  at::Tensor masters;
  at::Tensor rounded_masters;

  /// Tuned 3×3 convolutions may use Winograd's method, which is faster and rounds a few times more.
  bool winograd = true;

  Tap* tap = nullptr;
};

/// Whether a kernel takes its tuned path for an input of this type and device.
bool is_tuned_for(const at::TensorOptions& options);
/// Whether it does for this very input.
inline bool runs_tuned(const at::Tensor& input) { return input.numel() > 0 && is_tuned_for(input.options()); }

/// The widest instruction set that the tuned kernels use on this machine.
std::string instruction_set();
/// Those that the tuned kernels are built on, with their versions.
std::string libraries();
/// Without these, products in bfloat16 are computed in float32 and then rounded.
bool has_bf16_instructions();
/// Intel's AMX, with which products in bfloat16 are many times faster than in float32, and not just twice.
bool has_matrix_instructions();
/// Holds our own loops to AVX2 if `ONEDNN_MAX_CPU_ISA` holds oneDNN to it, so that one variable governs both.
void follow_instruction_limit();

enum class Activation : uint8_t { kNone, kRelu, kGelu };

inline at::Tensor activate(const at::Tensor& x, Activation activation) {
  if (activation == Activation::kGelu) return at::gelu(x);
  return activation == Activation::kRelu ? at::relu(x) : x;
}

}  // namespace stoker::kernels
