#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "stoker/planner/run_samples.h"
#include "stoker/planner/step_estimate.h"
#include "stoker/recipe/recipe.h"

namespace stoker {

/// Estimates what a recipe's largest step would take under any layout. It reads samples, but needs no memory for a
/// model that is made of Stoker's layers. The sizes in a `parallel` argument must be given, because `auto` counts as 1.
class Estimator {
 public:
  enum class Effort : uint8_t {
    kThorough,  ///< Measures many micro-batches, and runs a real step if a dry run on meta tensors fails.
    kQuick,     ///< Measures one micro-batch, and throws `c10::Error` if the dry run fails.
  };

  /// `recipe` must outlive the estimator.
  Estimator(const Recipe& recipe, const DataSource& data, Effort effort = Effort::kThorough);

  /// Returns the number of samples that data-parallel rank 0 gets in the largest step. No other rank gets more.
  int64_t share(const ParallelOptions& parallel) const;

  /// Returns the layers of the whole model, for one sample.
  std::vector<ModelProfile::Layer> layers();
  /// Returns each block's FLOPs, which are used to balance pipeline stages. The result is empty if the model cannot run
  /// on meta tensors.
  const std::vector<int64_t>& block_costs();

  /// Returns the estimate of a step with the model laid out as `parallel` specifies.
  StepEstimate estimate(const ParallelOptions& parallel);
  /// Returns an estimate for each pipeline rank. `estimate` must have been made for the same `parallel`.
  std::vector<RankEstimate> rank_estimates(const StepEstimate& estimate, const ParallelOptions& parallel,
                                           int64_t micro_batch_size, Recomputation recomputation);
  /// Returns the size that `micro_batch_size: auto` chooses within `limit` bytes, or 0 if nothing fits. A pipeline gets
  /// at least four micro-batches for each rank, if there are that many samples.
  int64_t automatic_micro_batch_size(const ParallelOptions& parallel, int64_t limit);

  /// Whether all measurements came from dry runs on meta tensors. Otherwise, real steps were run.
  bool is_dry_run() const { return is_dry_run_; }

 private:
  /// The model as the first rank of a tensor-parallel group holds it, with its task and profile.
  struct Trial {
    std::unique_ptr<Model> model;
    std::unique_ptr<Task> task;
    std::unique_ptr<ModelProfile> profile;
  };

  /// The costs of the run's largest micro-batch.
  struct MicroBatch {
    std::vector<ModelProfile::Block> blocks;
    int64_t bytes = 0;
    double usual_share = 1;  ///< The mean micro-batch's size as a fraction of this one's; texts differ in length.
  };

  Estimator(const Recipe& recipe, const DataSource& data, const BatchPlan& plan, Effort effort);

  Trial make_trial(int64_t tensor_ranks) const;
  /// Calls `work` with a trial, which has real tensors once a dry run has failed.
  template <class Work>
  auto try_out(int64_t tensor_ranks, const Work& work);
  Batch samples(Range places) const;
  MicroBatch measure(const MeshShape& shape, int64_t size, Recomputation recomputation);

  const Recipe& recipe_;
  Effort effort_;
  Json schema_;
  std::shared_ptr<const Dataset> dataset_;
  std::vector<Slot> slots_;  // Those of the largest step.
  RunSamples run_samples_;
  bool is_dry_run_ = true;
  std::optional<std::vector<int64_t>> block_costs_;
  std::map<int64_t, Trial> trials_;
  std::map<std::tuple<std::string, int64_t, int64_t>, MicroBatch> measured_;  // The key is the arguments of `measure`.
};

/// Returns the rank that needs the most memory.
const RankEstimate& largest_by_memory(const std::vector<RankEstimate>& rank_estimates);

}  // namespace stoker
