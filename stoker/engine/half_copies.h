#pragma once

#include <optional>
#include <vector>

#include "stoker/optim/parameter_store.h"

namespace stoker {

/// Under mixed precision, gives each weight a half-precision copy, so that it is cast once for each update instead of
/// once for each use. A frozen weight is cast only when it changes. Under ZeRO 3 there are no copies, because they
/// would not be sharded. `Offload` makes its own copies of the trainable weights.
class HalfCopies {
 public:
  /// Does nothing if `half` is empty. `parameters` must outlive this object, which takes the copies away again when it
  /// ends.
  HalfCopies(const ParameterStore& parameters, std::optional<at::ScalarType> half);
  HalfCopies(const HalfCopies&) = delete;
  HalfCopies& operator=(const HalfCopies&) = delete;
  ~HalfCopies();

  /// Marks the copies of the trainable weights as out of date, and with `frozen_too`, those of the frozen ones.
  void invalidate(bool frozen_too);
  /// Casts the weights whose copies are out of date.
  void refresh();

  /// Returns the memory of the copies.
  int64_t bytes() const;

 private:
  const ParameterStore& parameters_;
  at::Tensor trainable_;  // It mirrors the store's flat buffer.
  std::vector<std::pair<nn::Weight, at::Tensor>> frozen_;
  bool is_trainable_stale_ = true;
  bool is_frozen_stale_ = true;
};

}  // namespace stoker
