#include "stoker/engine/gradient_cache.h"

namespace stoker {

void cache_gradients(const WholeBatchTask& task, PipelineEvaluator& evaluator, const Mesh& mesh,
                     PipelineTrainer::Step& step) {
  if (step.micro_batches.size() == 1 && mesh.data.size() == 1) return;
  const at::NoGradGuard no_gradients;
  at::Tensor features;  // It has the whole batch, with zeros for the other ranks' samples.
  for (int64_t i = 0; const Partition::MicroBatch& part : step.micro_batches) {
    const Batch samples = step.samples_of(i);
    evaluator.forward(samples, step.context_of(i++, mesh), [&](const Tensors& outputs) {
      const at::Tensor own = task.features(outputs, samples);
      if (!features.defined()) features = own.new_zeros({step.micro_batches.back().all.end, own.size(1)});
      slice(features, part.own).copy_(own);
    });
  }
  evaluator.finish();
  if (!features.defined()) return;

  mesh.data.all_reduce(features.view(-1))->wait();
  const at::Tensor shared = task.share(features);
  Tensors own;
  for (const Partition::MicroBatch& part : step.micro_batches) own.push_back(slice(shared, part.own));
  step.batch.tensors.emplace_back(WholeBatchTask::kShared, at::cat(own));
}

}  // namespace stoker
