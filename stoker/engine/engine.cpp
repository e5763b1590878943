#include "stoker/engine/engine.h"

#include <torch/autograd.h>

#include <algorithm>

#include "stoker/kernels/updates.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/gradients.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Readies the process, and says how tensors are to be made.
at::TensorOptions prepare_runtime(const EngineOptions& options) {
  install_caching_allocator();
  at::set_num_threads(static_cast<int>(options.threads.value_or(available_cores())));
  return at::dtype(options.precision == Precision::kFp64 ? at::kDouble : at::kFloat);
}

}  // namespace

void EngineOptions::describe(Fields& fields) {
  fields.add("micro_batch_size", micro_batch_size, "Samples in one forward pass; by default the whole batch")
      .at_least(1)
      .may_change();
  fields.add("clip_norm", clip_norm, "Scale the gradient down to at most this L2 norm").or_word("none").above(0);
  fields.add("precision", precision, "fp64 is for checking results, and runs on the aten kernels");
  fields.add("kernels", kernels, "Stoker's CPU kernels, or LibTorch's own").may_change();
  fields.add("threads", threads, "For computing; auto takes one for each core")
      .or_word("auto")
      .at_least(1)
      .at_most(1024)
      .may_change();
}

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed)
    : model_(model),
      task_(task),
      options_(options),
      seed_(seed),
      tensor_options_(prepare_runtime(options)),
      parameters_(model.parameters(), seed, tensor_options_),
      optimizer_(optimizer.build({parameters_})) {
  for (const auto& [name, buffer] : model.buffers()) buffer.set_data(move_to(buffer, tensor_options_));
}

Tally Engine::train(const Batch& batch, int64_t step, double lr) {
  const kernels::BackendScope backend(options_.kernels);
  model_.set_training(true);
  parameters_.gradients().zero_();
  gradient_norm_.reset();

  // Each part is divided by the whole batch's counts, so the parts' gradients add up to the batch's.
  Tally tally{batch.size(), task_.denominators(batch)};
  const int64_t part_size = options_.micro_batch_size.value_or(batch.size());
  for (int64_t begin = 0; begin < batch.size(); begin += part_size) {
    // For stock modules that draw from LibTorch's generator, which no checkpoint holds.
    at::manual_seed(Random(seed_).fork("forward").fork(step).bits(begin));
    const Scores scores = forward(batch.slice(begin, std::min(begin + part_size, batch.size())));
    backward(scores, tally.denominators);
    tally.add(scores);
  }

  if (options_.clip_norm)
    parameters_.gradients().mul_((*options_.clip_norm / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
  return tally;
}

Tally Engine::evaluate(const Batch& batch) {
  const kernels::BackendScope backend(options_.kernels);
  const at::NoGradGuard no_gradients;
  model_.set_training(false);
  Tally tally{batch.size(), task_.denominators(batch)};
  tally.add(forward(batch));
  return tally;
}

double Engine::gradient_norm() {
  const kernels::BackendScope backend(options_.kernels);
  return measure_gradient().item<double>();
}

Scores Engine::forward(const Batch& batch) const {
  const Batch on_device = batch.to(tensor_options_);
  return task_.score(model_.forward(task_.inputs(on_device)), on_device);
}

void Engine::backward(const Scores& scores, const std::vector<double>& denominators) const {
  if (scores.losses.size() != denominators.size()) {
    throw Error("a task must give a denominator for each loss term; got {} for {}", denominators.size(),
                scores.losses.size());
  }
  Tensors terms;
  Tensors weights;
  for (size_t i = 0; i < denominators.size(); ++i) {
    if (denominators[i] == 0 || !scores.losses[i].requires_grad()) continue;
    terms.push_back(scores.losses[i]);
    weights.push_back(at::full_like(terms.back(), 1 / denominators[i]));
  }
  const InPlaceGradients in_place;
  if (!terms.empty()) torch::autograd::backward(terms, weights);
}

const at::Tensor& Engine::measure_gradient() {
  if (!gradient_norm_.defined()) gradient_norm_ = kernels::sum_of_squares(parameters_.gradients()).sqrt();
  return gradient_norm_;
}

}  // namespace stoker
