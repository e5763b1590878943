#pragma once

#include <map>
#include <vector>

#include "stoker/comm/post.h"
#include "stoker/data/partition.h"
#include "stoker/engine/block_shards.h"
#include "stoker/engine/passes.h"
#include "stoker/engine/placement.h"
#include "stoker/engine/reducer.h"
#include "stoker/engine/tally.h"
#include "stoker/engine/timetable.h"

namespace stoker {

/// Takes micro-batches through this rank's stages, by its timetable. A model on one rank is a pipeline of one stage.
/// All of it is collective. Scores arise only on the ranks with the last stage.
class Executor {
 public:
  struct Step {
    Batch batch;  ///< The share of this rank's data coordinate, on its device.
    std::vector<Partition::Round> rounds;
    std::vector<double> denominators;  ///< Of the whole batch.
    double loss_scale;
    Random random;
  };

  /// All arguments but the options must outlive this.
  Executor(const Model& model, const Task& task, const Stages& stages, const ParameterStore& parameters,
           const EngineOptions& options, const ParallelOptions& parallel);

  /// Adds the whole batch's gradient, times the loss scale, to the store's, and the scores and times to `tally`.
  void train(const Step& step, Tally& tally);

  /// What `Task::score`, `examine` and `exercise` make of some samples.
  std::vector<Scores> evaluate(const Batch& batch);
  /// Call this after each rank's share of a batch, also an empty one.
  void finish_evaluating();

  Passes& passes() { return passes_; }
  Reducer& reducer() { return reducer_; }

 private:
  /// Blocks with an autograd graph of their own: a stage, or under ZeRO 3, a single one.
  struct Leg {
    Range blocks;
    Tensors inputs;
    Tensors outputs;
  };

  /// What a forward pass through a stage leaves for the backward pass.
  struct Trail {
    std::vector<Leg> legs;
    Tensors gradients;  ///< Of the last leg's outputs, if those are the losses.
  };

  /// Some work with a block's weights.
  using Errand = std::pair<int64_t, std::function<Tensors(const Tensors&)>>;

  // executor.cpp
  Trail forward(const Step& step, const Action& action, Tally& tally);
  void backward(const Step& step, const Action& action, Trail trail, Times& times);
  bool takes_part(const Step& step, const Action& action) const;
  Post::Address link(int64_t from_stage, int64_t to_stage, bool is_sender) const;
  void add_up_ties() const;

  // executor_evaluation.cpp
  Tensors run(const std::vector<Errand>& errands, Tensors values);
  at::Tensor lead_tour(const std::vector<Stop>& stops);
  void await_turn(int64_t block);

  const Mesh& mesh() const { return parameters_.mesh(); }

  const Model& model_;
  const Task& task_;
  const Stages& stages_;
  const ParameterStore& parameters_;
  PipelineSchedule schedule_;
  bool model_joins_ranks_;
  Passes passes_;
  BlockShards shards_;
  Reducer reducer_;
  Post post_;
};

}  // namespace stoker
