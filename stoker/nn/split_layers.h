#pragma once

#include "stoker/nn/embedding.h"
#include "stoker/nn/linear.h"

/// Megatron-LM's names for a `Linear` that is divided among the ranks of `Model::Context::tensor`. A column-parallel
/// layer followed by a row-parallel one needs a single all-reduce in each pass. The biases start at zero.
namespace stoker::nn {

/// A column-parallel layer. It takes whole rows [..., in], and returns this rank's part of the outputs.
class ColumnLinear : public Linear {
 public:
  ColumnLinear(int64_t in, const Division& out, Initializer initializer)
      : Linear({Division::none(in), out, /*bias=*/true, initializer}) {}
};

/// A row-parallel layer. It takes this rank's part of the inputs, and returns whole rows [..., out].
class RowLinear : public Linear {
 public:
  RowLinear(const Division& in, int64_t out, Initializer initializer)
      : Linear({in, Division::none(out), /*bias=*/true, initializer}) {}
};

}  // namespace stoker::nn
