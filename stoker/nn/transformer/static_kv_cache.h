#pragma once

#include <map>
#include <vector>

#include "stoker/kernels/decoder_ops.h"

namespace stoker::nn {

/// The keys and values that attention layers keep while a decoder-only model continues some sequences. A layer's buffer
/// is allocated once, with room for each whole sequence, and is never copied. A layer is identified by its address.
class StaticKvCache {
 public:
  /// `capacities` has the most tokens that each sequence will have.
  explicit StaticKvCache(const std::vector<int64_t>& capacities);

  /// Starts a step that gives each sequence this many more tokens: its prompt at first, and later one token or none.
  void begin_step(const std::vector<int64_t>& new_tokens);
  /// Whether this step comes after the one with the prompts.
  bool has_past() const { return steps_ > 1; }

  /// Writes a layer's keys and values for this step's T tokens, [T, W], and returns all that their sequences have.
  kernels::CachedKeys append(const void* layer, const at::Tensor& keys_and_values);

 private:
  std::vector<Range> used_;  // The rows that each sequence has filled.
  int64_t capacity_ = 0;
  int64_t steps_ = 0;
  at::Tensor new_rows_;
  at::Tensor starts_;
  at::Tensor ends_;
  std::map<const void*, at::Tensor> buffers_;
};

}  // namespace stoker::nn
