#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "stoker/models/model.h"
#include "stoker/optim/parameter_store.h"

namespace stoker {

/// ZeRO 3: makes a block's weights whole for just as long as it runs, and sends its gradients off as soon as it has.
/// Collective over the data ranks. If the store keeps whole weights, all that this does is call `work`.
class BlockShards {
 public:
  struct Visit {
    int64_t block;
    std::optional<int64_t> next;  ///< Its weights start out meanwhile. It must be the next one visited.
  };

  BlockShards(const Model& model, const ParameterStore& parameters, Wire wire);

  void with_weights(Visit visit, const std::function<void()>& work);
  /// For a backward pass. After `finish`, its sum over the ranks has been added to the store's gradients.
  void with_gradients(Visit visit, const std::function<void()>& work);
  void finish();

  /// Within `work`: copies those outputs that are views of the block's weights, which are about to go.
  Tensors outlasting(int64_t block, Tensors outputs) const;

 private:
  struct Loan {
    /// The bucket. Between loans its storage is emptied, not replaced, since autograd may have saved views of it.
    at::Tensor whole;
    Tensors placeholders;
    std::unique_ptr<Work> gathering;
    int64_t borrowers = 0;
  };

  struct Reduction {
    const ParameterStore::Bucket* bucket;
    at::Tensor gradients;
    std::unique_ptr<Work> work;
  };

  const std::vector<size_t>& buckets_of(int64_t block) const { return buckets_.at(static_cast<size_t>(block)); }
  void request(int64_t block);
  void release(int64_t block);

  const ParameterStore& parameters_;
  Wire wire_;
  std::vector<std::vector<size_t>> buckets_;  // For each block.
  std::vector<Loan> loans_;                   // For each bucket.
  std::optional<int64_t> requested_;
  std::vector<Reduction> reductions_;
};

}  // namespace stoker
