#pragma once

#include <vector>

#include "stoker/comm/point_to_point.h"
#include "stoker/engine/model_state.h"
#include "stoker/engine/stage_runner.h"
#include "stoker/parallel/pipeline_schedule.h"

namespace stoker {

/// Runs the forward and backward passes of a training step, in the order of this rank's pipeline schedule. A model on
/// one rank is a pipeline of one stage, for which this is plain gradient accumulation.
class PipelineTrainer {
 public:
  struct Step {
    Batch batch;  ///< This data rank's share of the global batch, on its device.
    std::vector<Partition::MicroBatch> micro_batches;
    std::vector<double> denominators;  ///< The denominators of the global batch.
    double loss_scale;
    Random random;
    bool needs_every_row;  ///< See `nn::ForwardContext`.

    /// Returns the samples of one micro-batch, out of the rank's share of the batch.
    Batch samples_of(int64_t micro_batch) const;
    nn::ForwardContext context_of(int64_t micro_batch, const Mesh& mesh) const;
  };

  /// `state` and `runner` must outlive the trainer. Every rank of the job must construct one.
  PipelineTrainer(const ModelState& state, const StageRunner& runner, PipelineSchedule schedule);

  /// Adds the global batch's gradient, times the loss scale, to the store's gradients. On a rank that has the last
  /// stage, it adds the losses and the statistics to `scores`. It is a collective.
  void run(const Step& step, BatchScores& scores, PhaseTimer& timer);

 private:
  /// Consecutive blocks that have an autograd graph of their own: a whole stage, or under ZeRO 3, a single block.
  struct Segment {
    Range blocks;
    Tensors inputs;
    Tensors outputs;
  };

  /// What a micro-batch's forward pass through a stage keeps for its backward pass.
  struct SavedActivations {
    std::vector<Segment> segments;
    Tensors loss_gradients;  ///< In the last stage, the gradients of the last segment's outputs, which are the losses.
  };

  /// Runs a stage on the `activations` that the stage before it has sent, and sends its outputs on.
  SavedActivations forward(const Step& step, const Action& action, Tensors activations, BatchScores& scores);
  /// Runs a stage's backward pass on the `gradients` that the stage after it has sent, and sends its own back.
  void backward(const Step& step, const Action& action, Tensors gradients, SavedActivations saved);
  /// Whether this rank runs the model for the action. A rank without samples only joins the collectives.
  bool computes(const Step& step, const Action& action) const;
  PointToPoint::Route route(int64_t from_stage, int64_t to_stage) const;
  void send(const Tensors& tensors, int64_t from_stage, int64_t to_stage);
  /// Returns what the neighbouring stage sends for an action, or nothing if the action starts at an end of the model.
  Tensors receive(const Step& step, const Action& action, PhaseTimer& timer);
  void all_reduce_tied_gradients() const;

  const ModelState& state_;
  const StageRunner& runner_;
  PipelineSchedule schedule_;
  bool has_collective_layer_;
  PointToPoint p2p_;
};

}  // namespace stoker
