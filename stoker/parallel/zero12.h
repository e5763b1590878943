#pragma once

#include "stoker/parallel/replicated.h"

namespace stoker {

/// ZeRO stages 1 and 2. Every rank keeps all weights, but updates only its own shard of each bucket. So gradients are
/// reduce-scattered, and the updated shards are all-gathered. In stage 2 a rank also keeps only its shard of the
/// gradients, so they are reduce-scattered after every micro-batch.
class Zero12 final : public Replicated {
 public:
  using Replicated::Replicated;

  void sync_weights() override;

  Traffic traffic(int64_t stages) const override;
  int64_t backward_buffer_bytes(int64_t block, Range stage, bool is_last_of_step) const override;
};

}  // namespace stoker
