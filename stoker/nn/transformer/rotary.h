#pragma once

#include <ATen/ATen.h>

#include <optional>

#include "stoker/config/options.h"

namespace stoker::nn {

/// How the frequencies are stretched for texts that are longer than those of the first pre-training.
enum class RotaryScaling : uint8_t { kNone, kLinear, kLlama3, kYarn };

inline std::vector<std::string> names_of(RotaryScaling /*unused*/) { return {"none", "linear", "llama3", "yarn"}; }

/// The frequencies of rotary position embeddings. The options have the meanings of transformers' `rope_parameters`.
struct RotaryOptions {
  double theta = 10000;
  RotaryScaling scaling = RotaryScaling::kNone;
  double factor = 1;
  int64_t original_positions = 8192;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double beta_fast = 32;
  double beta_slow = 1;
  std::optional<double> attention_factor;

  void describe(Fields& fields);
  void complete() const;
};

/// The cosines and sines for the rows of one forward pass, which all layers share.
class RotaryAngles {
 public:
  /// `positions` is int64 [T] on the CPU, and `head_size` must be even.
  RotaryAngles(const RotaryOptions& options, int64_t head_size, const at::Tensor& positions);

  /// Returns the angles [T, head_size] as `kernels::rotate` takes them with the activation `x`.
  const at::Tensor& next_to(const at::Tensor& x);

 private:
  at::Tensor table_;
};

}  // namespace stoker::nn
