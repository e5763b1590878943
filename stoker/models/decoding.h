#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <vector>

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

/// Some work with the weights that one of a model's blocks uses.
struct Stop {
  const torch::nn::Module* block;
  std::function<at::Tensor(const at::Tensor&)> change;
};

/// Takes a value from stop to stop, starting with an undefined one, and returns what the last gives. This is how a
/// `Decoding` reaches weights that may lie on other ranks: each stop is made only where its block is.
at::Tensor tour(const std::vector<Stop>& stops);

/// Set with `Scoped<Guide>`, it makes the tours.
struct Guide {
  std::function<at::Tensor(const std::vector<Stop>&)> lead;
};

}  // namespace stoker
