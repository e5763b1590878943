#pragma once

#include "stoker/parallel/data_parallel.h"
#include "stoker/parallel/reducer.h"

namespace stoker {

/// Plain data parallelism, like PyTorch's DistributedDataParallel. Every rank keeps all weights, gradients and
/// optimizer state, and the gradients are all-reduced during the step's last backward pass. On one rank, it does
/// nothing.
class Replicated : public DataParallel {
 public:
  Replicated(const ParameterStore& parameters, std::vector<BlockParameters> blocks, const ParallelOptions& options,
             BucketHook on_reduced)
      : parameters_(parameters),
        blocks_(std::move(blocks)),
        wire_(options.wire),
        reducer_(parameters, options, std::move(on_reduced)) {}

  void begin_backward(bool is_last_of_step) override { reducer_.begin(is_last_of_step); }
  void finish_backward() override { reducer_.finish(); }
  int64_t take_peak_bucket_bytes() override { return reducer_.take_peak_bytes(); }

  Traffic traffic(int64_t stages) const override;
  int64_t backward_buffer_bytes(int64_t block, Range stage, bool is_last_of_step) const override;
  int64_t final_buffer_bytes() const override;

 protected:
  /// Estimates the memory of the buckets in flight when bucket `latest` has just been sent. The true figure depends on
  /// how well the ranks keep pace with each other.
  int64_t bytes_in_flight(size_t latest) const;

  const ParameterStore& parameters_;
  std::vector<BlockParameters> blocks_;
  WireDtype wire_;

 private:
  Reducer reducer_;
};

}  // namespace stoker
