#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/scoped.h"

namespace stoker::kernels {

/// Which implementation of the kernels runs. `kTuned` is the one for the input's device, where there is one, and
/// `kAten` is the reference in plain ATen.
enum class Backend : uint8_t { kTuned, kAten };

inline std::vector<std::string> names_of(Backend /*unused*/) { return {"tuned", "aten"}; }

/// The precision and the back end of the kernels. Like PyTorch's autocast, it is set for a thread, with
/// `Scoped<Policy>`. Everything else that a layer needs is an argument.
struct Policy {
  Backend backend = Backend::kTuned;
  /// The type of activations and matrix products under mixed precision. Parameters stay float32.
  std::optional<at::ScalarType> half;
  /// Whether the tuned CPU kernels round the operands of float32 matrix products to block-scaled 16-bit integers; see
  /// `cpu/simd/int16.h`.
  bool int16 = false;
  /// Whether a norm's gain and bias stay float32 under mixed precision. Its statistics always do.
  bool fp32_norms = true;
  /// Whether tuned 3×3 convolutions may use Winograd's method, which is faster and has a few times the rounding error.
  bool winograd = true;
  /// Whether a language model is generating text. A product with a few rows then reads its weight in place, which is
  /// several times as fast, but rounds differently from the same rows in a larger batch.
  bool generates = false;
  /// Whether a dry run on meta tensors measures the GPU's kernels instead of the CPU's.
  bool dry_runs_gpu = false;
  /// Whether tuned kernels add a parameter's gradient straight into its `.grad`, which saves a temporary tensor and a
  /// pass over memory. Set it only around `backward()`, because `autograd::grad` would not see those gradients.
  bool fuses_gradient_accumulation = false;
};

/// Whether inputs of this type and device get a tuned implementation under the current policy.
bool is_tuned_for(const at::TensorOptions& options);

/// Returns the widest instruction set that the tuned CPU kernels use on this machine, such as "AVX2".
std::string instruction_set();
/// Returns the names and versions of the libraries that the tuned CPU kernels are built on.
std::string libraries();

/// Whether this CPU has bfloat16 instructions. Without them, bfloat16 products are computed in float32 and rounded.
bool has_bf16_instructions();
/// Whether this CPU has Intel's AMX, which makes bfloat16 products many times faster than float32 ones.
bool has_matrix_instructions();
/// Whether this CPU has VNNI, which multiplies and adds 16-bit integers in one instruction, at the vector width in use.
bool has_vnni_instructions();
/// Whether this CPU multiplies matrices of 16-bit integers faster than float32 ones.
bool has_fast_int16();

/// Limits Stoker's own loops to AVX2 if `ONEDNN_MAX_CPU_ISA` limits oneDNN to it, so that one variable governs both.
void follow_instruction_limit();

}  // namespace stoker::kernels
