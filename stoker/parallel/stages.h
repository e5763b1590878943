#pragma once

#include <vector>

#include "stoker/models/model.h"
#include "stoker/parallel/data_parallel.h"

namespace stoker {

/// A model's blocks, cut into consecutive pipeline stages. The stages are assigned to the pipeline's ranks in turn. A
/// model on one rank is one stage.
class Stages {
 public:
  /// Balances the stages by `costs`, which has a number for each block, or by the blocks' parameters if that is empty.
  /// A layout that does not suit the model is an `OptionError`.
  Stages(const Model& model, const ParallelOptions& parallel, const std::vector<int64_t>& costs = {});

  int64_t count() const { return std::ssize(blocks_); }
  Range blocks(int64_t stage) const { return blocks_.at(static_cast<size_t>(stage)); }
  /// Returns the number of blocks in each stage, as `parallel.stages` gives them.
  std::vector<int64_t> sizes() const;

  int64_t rank_of_stage(int64_t stage) const { return stage % ranks_; }
  int64_t rank_of_block(int64_t block) const;
  std::vector<int64_t> blocks_of_rank(int64_t rank) const;

 private:
  int64_t ranks_;
  std::vector<Range> blocks_;
};

/// Cuts `costs` into `count` consecutive parts, none empty, so that the highest sum is as low as possible. Returns
/// their sizes.
std::vector<int64_t> balance(const std::vector<int64_t>& costs, int64_t count);

/// Decides where each parameter is kept: a rank holds those that its blocks use. Every rank of the job must call it.
Sharding shard(const Model& model, const Stages& stages, const Mesh& mesh, const ParallelOptions& parallel);

/// Returns the parameters of each of the model's blocks, as this rank of the pipeline has them.
std::vector<BlockParameters> parameters_of_blocks(const Model& model, const Stages& stages, int64_t rank);

}  // namespace stoker
