#pragma once

#include "stoker/engine/pipeline_evaluator.h"
#include "stoker/engine/pipeline_trainer.h"
#include "stoker/tasks/whole_batch_task.h"

namespace stoker {

/// Runs the first forward pass that `WholeBatchTask` describes, and on the last stage's ranks, adds its results to the
/// step's batch. It does nothing if one micro-batch on one rank has all samples. It is a collective.
void cache_gradients(const WholeBatchTask& task, PipelineEvaluator& evaluator, const Mesh& mesh,
                     PipelineTrainer::Step& step);

}  // namespace stoker
