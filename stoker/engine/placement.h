#pragma once

#include <vector>

#include "stoker/engine/parallel_options.h"
#include "stoker/models/model.h"
#include "stoker/optim/parameter_store.h"

/// Which rank has which part of a model.
namespace stoker {

/// A model's blocks, cut into consecutive stages that are dealt out to the ranks of a pipeline in turn.
class Stages {
 public:
  /// `costs` has a number for each block; if it is empty, their parameters count. A layout that does not suit the model
  /// is an `OptionError`.
  Stages(const Model& model, const ParallelOptions& parallel, const std::vector<int64_t>& costs = {});

  int64_t count() const { return std::ssize(blocks_); }
  Range blocks(int64_t stage) const { return blocks_.at(static_cast<size_t>(stage)); }
  /// In the form of `parallel.stages`.
  std::vector<int64_t> sizes() const;

  int64_t rank_of_stage(int64_t stage) const { return stage % ranks_; }
  int64_t rank_of_block(int64_t block) const;
  std::vector<int64_t> blocks_of_rank(int64_t rank) const;

 private:
  int64_t ranks_;
  std::vector<Range> blocks_;
};

/// The sizes of `count` consecutive parts, none empty, whose costliest costs the least.
std::vector<int64_t> balance(const std::vector<int64_t>& costs, int64_t count);

/// A rank holds the parameters that its blocks use. See `Group::select`.
Sharding shard(const Model& model, const Stages& stages, const Mesh& mesh, const ParallelOptions& parallel);

}  // namespace stoker
