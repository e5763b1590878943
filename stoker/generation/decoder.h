#pragma once

#include <ATen/ATen.h>

namespace stoker {

/// A model that is generating N sentences, one token at a time. A search follows any number of hypotheses for each
/// sentence. The B hypotheses are rows, in the order of the sentences.
class Decoder {
 public:
  /// The hypotheses of one step. All tensors are int64 on the CPU.
  struct Step {
    at::Tensor tokens;  ///< [B]. Each hypothesis's latest token.
    at::Tensor
        parents;  ///< [B]. The row of the previous step that each one continues. The first step does not read it.
    at::Tensor offsets;  ///< [N + 1]. Where each sentence's rows start. A finished sentence has none.
  };

  virtual ~Decoder() = default;

  /// Returns the logits [B, V] of each hypothesis's next token.
  virtual at::Tensor advance(const Step& step) = 0;
};

}  // namespace stoker
