#pragma once

#include <ATen/ATen.h>

namespace stoker {

/// A model that is writing some sentences, a token at a time. It follows any number of hypotheses for each, as rows in
/// the order of the sentences, and remembers what it has computed for them. All arguments are int64 on the CPU.
class Decoding {
 public:
  struct Step {
    at::Tensor tokens;   ///< Each hypothesis's latest.
    at::Tensor parents;  ///< The row of the step before that each continues. Not read in the first step.
    at::Tensor offsets;  ///< Where each sentence's rows start, and where the last one's end. It may have none left.
  };

  virtual ~Decoding() = default;

  /// The logits of each hypothesis's next token.
  virtual at::Tensor advance(const Step& step) = 0;
};

}  // namespace stoker
