#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/config/byte_size.h"
#include "stoker/config/options.h"
#include "stoker/kernels/policy.h"
#include "stoker/optim/loss_scale.h"
#include "stoker/runtime/device.h"

namespace stoker {

enum class Precision : uint8_t { kFp32, kBf16, kFp16, kFp64, kInt16, kFastest };
inline std::vector<std::string> names_of(Precision /*unused*/) {
  return {"fp32", "bf16", "fp16", "fp64", "int16", "fastest"};
}

/// The value of `train.micro_batch_size`: a number of samples, or `auto`. With neither, a rank runs its whole share at
/// once.
struct MicroBatchSize {
  std::optional<int64_t> samples;
  bool is_auto = false;
};

/// Which blocks run twice instead of keeping their activations: `off`, `all`, or n for every n-th.
struct Recomputation {
  int64_t every = 0;

  /// Whether a block is recomputed. The last one never is, because its backward pass follows at once.
  bool covers(size_t block, size_t blocks) const {
    return every > 0 && block + 1 < blocks && static_cast<int64_t>(block) % every == 0;
  }
};

template <>
struct Codec<MicroBatchSize> {
  static std::string expected() { return "a whole number, or auto"; }
  static void read(const Source& source, const Registry& registry, MicroBatchSize& target);
  static Value write(const MicroBatchSize& size, Selection selection);
};

template <>
struct Codec<Recomputation> {
  static std::string expected() { return "off, all, or n for every n-th block"; }
  static void read(const Source& source, const Registry& registry, Recomputation& target);
  static Value write(const Recomputation& recomputation, Selection selection);
};

/// The keys of a recipe's `train` section that the engine reads.  `stoker list key train` explains each.
struct EngineOptions {
  MicroBatchSize micro_batch_size;
  std::optional<double> clip_norm;
  std::optional<double> ema;
  Precision precision = Precision::kFp32;
  bool fp32_norms = true;
  std::optional<LossScaleOptions> loss_scale;
  Recomputation recompute;
  std::optional<ByteSize> memory_limit;
  kernels::Backend kernels = kernels::Backend::kTuned;
  bool winograd = true;
  DeviceChoice device;
  GpuTuning gpu;
  std::optional<int64_t> threads;
  bool began_in_format_1 = false;  ///< It is not a key of the recipe; see `Optimizer::Context`.

  void describe(Fields& fields);

  /// Returns `precision`, or if that is `fastest`, the precision that it stands for on this machine's device.
  Precision resolved_precision() const;
  /// Returns the type of the master weights, their gradients and the optimizer's state.
  at::ScalarType full_type() const { return precision == Precision::kFp64 ? at::kDouble : at::kFloat; }
  /// Returns the type of activations under mixed precision, and nothing otherwise.
  std::optional<at::ScalarType> half_type() const;
  /// Returns the policy that the kernels run under.
  kernels::Policy policy() const {
    return {.backend = kernels,
            .half = half_type(),
            .int16 = resolved_precision() == Precision::kInt16,
            .fp32_norms = fp32_norms,
            .winograd = winograd,
            .dry_runs_gpu = device.is_gpu()};
  }
  /// Returns `loss_scale`, or if that is `auto`, the default for the precision.
  LossScaleOptions scaling() const;
};

}  // namespace stoker
