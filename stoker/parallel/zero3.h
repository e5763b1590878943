#pragma once

#include "stoker/parallel/data_parallel.h"

namespace stoker {

/// ZeRO stage 3, like PyTorch's FSDP. A block's weights are all-gathered (unsharded) just before it runs and freed
/// (resharded) afterwards, in both passes. Its gradients are reduce-scattered while the next block runs backward.
class Zero3 final : public DataParallel {
 public:
  Zero3(const ParameterStore& parameters, const std::vector<BlockParameters>& blocks, WireDtype wire,
        BucketHook on_reduced);

  bool shards_weights() const override { return true; }
  Tensors run_forward(NextBlock upcoming, const std::function<Tensors()>& forward) override;
  void run_backward(NextBlock upcoming, const std::function<void()>& backward) override;
  void begin_backward(bool is_last_of_step) override { is_last_pass_ = is_last_of_step; }
  void finish_backward() override;

  Traffic traffic(int64_t stages) const override;
  int64_t forward_buffer_bytes(int64_t block, Range stage) const override;
  int64_t backward_buffer_bytes(int64_t block, Range stage, bool is_last_of_step) const override;

 private:
  /// The weights that one all-gather brings together: a bucket, or one frozen tensor.
  struct Unit {
    struct Member {
      at::Tensor parameter;
      at::Tensor unsharded;    ///< Its view of `weights`.
      at::Tensor placeholder;  ///< What it holds while it is sharded.
    };

    at::Tensor shard;  ///< If the store offloads, it is on the host.
    /// Resharding empties this tensor's storage and does not replace it, because autograd may have saved views of it.
    at::Tensor weights;
    std::vector<Member> members;
    std::unique_ptr<Work> all_gather;
    int64_t users = 0;  ///< The blocks that need it now.
  };

  struct Reduction {
    const ParameterStore::Bucket* bucket;
    at::Tensor gradients;
    std::unique_ptr<Work> work;
  };

  const std::vector<size_t>& buckets_of(int64_t block) const { return buckets_.at(static_cast<size_t>(block)); }
  const std::vector<size_t>& units_of(int64_t block) const { return units_of_blocks_.at(static_cast<size_t>(block)); }
  /// These two return the size of a block's whole weights and of its whole gradients, or 0 for a block outside `stage`.
  int64_t unsharded_bytes(int64_t block, Range stage) const;
  int64_t gradient_bytes(int64_t block, Range stage) const;
  Unit& add_unit(const at::Tensor& shard);
  void start_unshard(int64_t block);
  void unshard(NextBlock upcoming);
  void reshard(int64_t block);

  const ParameterStore& parameters_;
  WireDtype wire_;
  BucketHook on_reduced_;
  bool is_last_pass_ = false;
  std::vector<std::vector<size_t>> buckets_;  // For each block.
  std::vector<std::vector<size_t>> units_of_blocks_;
  std::vector<Unit> units_;  // The buckets come first, in their order.
  std::optional<int64_t> prefetched_;
  std::vector<Reduction> reductions_;
};

}  // namespace stoker
