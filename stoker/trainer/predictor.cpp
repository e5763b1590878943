#include "stoker/trainer/predictor.h"

#include "stoker/runtime/allocator.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/runtime/threads.h"
#include "stoker/trainer/continuation.h"

namespace stoker {

Predictor::Predictor(const Checkpoint& checkpoint, const Registry& registry, const Task::Asking& asking)
    : asking_(asking),
      recipe_(recipe_of(checkpoint, registry)),
      task_(recipe_.task.build({checkpoint.state().at("schema")})),
      model_(recipe_.model.build({checkpoint.state().at("schema")})) {
  predict({});  // A task that cannot says so before any input is read.
  install_caching_allocator();
  at::set_num_threads(static_cast<int>(available_cores()));
  for (const auto& [name, tensor] : model_->state()) tensor.set_data(at::empty(tensor.sizes(), tensor.options()));
  load_tensors(SafetensorsReader(checkpoint.folder() / Checkpoint::kModelFile), model_->state());
  model_->set_training(false);
}

std::vector<Json> Predictor::predict(std::span<const Task::Query> queries) const {
  const at::NoGradGuard no_gradients;
  return task_->predict(*model_, queries, asking_);
}

}  // namespace stoker
