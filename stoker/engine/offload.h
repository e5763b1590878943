#pragma once

#include <c10/core/Stream.h>

#include <optional>
#include <vector>

#include "stoker/optim/parameter_store.h"

namespace stoker {

/// Copies gradients and weights between a GPU and a store that offloads, as in ZeRO-Offload (Ren et al., 2021).
///
/// The GPU has the gradients and one copy of each weight. In mixed precision, that copy of a linear layer's matrix is
/// in half precision, and its parameter is a placeholder. Under ZeRO 3 there are no copies, because `Zero3` uploads
/// each block's shards when it needs them.
class Offload {
 public:
  /// Gives the model's parameters their memory on the GPU. `parameters` must outlive this object.
  Offload(const ParameterStore& parameters, std::optional<at::ScalarType> half);

  /// Is called before a step's passes, and again if they are repeated.
  void begin_step() { is_downloading_.assign(parameters_.buckets().size(), false); }
  /// Starts to copy a bucket's reduced gradients to the host, on a stream of its own, while the backward pass goes on.
  void start_download(size_t bucket);
  /// Copies the remaining gradients, and blocks until the host has all of them.
  void finish_downloads();
  /// Copies the host's weights to the GPU. Under ZeRO 1 and 2 it also all-gathers them, so it is a collective.
  void upload_weights() const;
  /// Blocks until the GPU has read the host's weights, which may then be changed.
  void wait_for_uploads() const;

  /// Returns the memory of the weights on the GPU.
  int64_t device_bytes() const { return device_bytes_; }

 private:
  void download(size_t bucket);

  const ParameterStore& parameters_;
  Tensors copies_;  // For each of the store's entries.
  int64_t device_bytes_ = 0;
  std::optional<c10::Stream> stream_;  // A dry run has none.
  std::vector<bool> is_downloading_;
};

}  // namespace stoker
