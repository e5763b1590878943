#pragma once

#include "stoker/data/split_source.h"

namespace stoker {

/// Samples in memory: sample i is row i of each tensor.
class TensorSamples final : public SplitPart {
 public:
  explicit TensorSamples(NamedTensors tensors);

  int64_t size() const override { return tensors_.front().second.size(0); }
  Batch load(std::span<const Slot> slots) const override;
  std::string fingerprint() const override;

 private:
  NamedTensors tensors_;
};

}  // namespace stoker
