#pragma once

#include <vector>

#include "stoker/engine/engine_options.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// Packs the frozen bfloat16 matrices once for the CPU's float32 products, which would otherwise pack them for each
/// product. A packed matrix replaces the weight's memory, and the weight's tensor is a placeholder until it is
/// unpacked. Under ZeRO 3 nothing is packed, because the weights are all-gathered for each use.
class PackedWeights {
 public:
  PackedWeights(const ParameterStore& parameters, const EngineOptions& options);
  PackedWeights(const PackedWeights&) = delete;
  PackedWeights& operator=(const PackedWeights&) = delete;
  ~PackedWeights() { unpack(); }

  /// Packs the weights whose tensors have values.
  void pack() const;
  /// Gives the tensors their values back, so that they can be read or written.
  void unpack() const;

 private:
  std::vector<nn::Weight> weights_;
};

}  // namespace stoker
