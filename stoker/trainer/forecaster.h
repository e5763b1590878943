#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "stoker/engine/forecast.h"
#include "stoker/trainer/recipe.h"

namespace stoker {

/// Tells what a recipe's heaviest step would take under any layout. It reads samples, but needs no memory for a model
/// that is made of Stoker's layers. The sizes of `parallel` must be given; an `auto` counts as 1.
class Forecaster {
 public:
  enum class Effort : uint8_t {
    kThorough,  ///< Looks at many micro-batches, and really runs a model that cannot be rehearsed.
    kQuick,     ///< Looks at one micro-batch, and throws `c10::Error` for such a model.
  };

  /// `recipe` must outlive this.
  Forecaster(const Recipe& recipe, const DataSource& data, Effort effort = Effort::kThorough);

  /// The samples of the first data rank, which has the most.
  int64_t share(const ParallelOptions& parallel) const;
  /// Of the whole model, for one sample.
  std::vector<Footprint::Layer> layers();
  /// What stages are balanced by. Empty if the model cannot be rehearsed.
  const std::vector<int64_t>& block_costs();

  Forecast forecast(const ParallelOptions& parallel);
  /// For each rank of the pipeline. `forecast` is that of `parallel`.
  std::vector<Load> loads(const Forecast& forecast, const ParallelOptions& parallel, int64_t micro_batch_size,
                          Recomputation recomputation);
  /// What `micro_batch_size: auto` comes to within so many bytes; 0 if nothing fits. A pipeline gets at least four
  /// micro-batches for each rank, if there are as many samples.
  int64_t automatic_micro_batch_size(const ParallelOptions& parallel, int64_t limit);

  /// If not, steps were really run.
  bool is_rehearsed() const { return is_rehearsed_; }

 private:
  /// The model, as the first rank of a tensor group has it.
  struct Trial {
    std::unique_ptr<Model> model;
    std::unique_ptr<Task> task;
    std::unique_ptr<Footprint> footprint;
  };

  /// The largest of the step's first few.
  struct MicroBatch {
    std::vector<Footprint::Block> blocks;
    int64_t bytes = 0;
    double usual_share = 1;  ///< The mean size of those, over this one's. Texts differ in length.
  };

  Trial make_trial(int64_t tensor_ranks) const;
  /// Calls `work` with a trial, which is a real one from the first time that a rehearsal fails.
  template <class Work>
  auto try_out(int64_t tensor_ranks, const Work& work);
  Batch samples(Range places) const;
  MicroBatch measure(int64_t tensor_ranks, int64_t size, Recomputation recomputation);

  const Recipe& recipe_;
  Effort effort_;
  Json schema_;
  std::shared_ptr<const Dataset> dataset_;
  std::vector<Slot> slots_;
  bool is_rehearsed_ = true;
  std::optional<std::vector<int64_t>> block_costs_;
  std::map<int64_t, Trial> trials_;
  std::map<std::tuple<int64_t, int64_t, int64_t>, MicroBatch> measured_;  // By the arguments of `measure`.
};

/// The one that needs the most memory.
const Load& fullest(const std::vector<Load>& loads);

}  // namespace stoker
