#include "stoker/engine/engine.h"

#include <torch/autograd.h>

#include <algorithm>

#include "stoker/engine/state.h"
#include "stoker/kernels/updates.h"
#include "stoker/nn/round.h"
#include "stoker/runtime/allocator.h"
#include "stoker/runtime/gradients.h"
#include "stoker/runtime/threads.h"

namespace stoker {
namespace {

/// Calls `function`, and puts `section` before the key of an `OptionError`.
template <class Function>
auto within(const std::string& section, const Function& function) {
  try {
    return function();
  } catch (const OptionError& error) {
    throw OptionError(join_keys(section, error.key()), "{}", error.problem());
  }
}

/// Readies the process, and says how tensors are to be made.
at::TensorOptions prepare_runtime(const EngineOptions& options, const Group& group) {
  const at::Device device =
      within("train", [&] { return options.device.resolve(group.on_host().rank, group.on_host().size, gpu_count()); });
  for (const Json& other : group.gather(device.is_cpu())) {
    if (other != device.is_cpu())
      throw OptionError("train.device", "gives some ranks a GPU and others none; set it to cpu or cuda");
  }
  install_caching_allocator();
  // Beside a GPU, the cores are better spent on loading.
  at::set_num_threads(static_cast<int>(options.threads.value_or(device.is_cpu() ? available_cores() : 1)));
  use_device(device);
  group.connect(device);
  return at::device(device).dtype(options.precision == Precision::kFp64 ? at::kDouble : at::kFloat);
}

Sharding sharding_of(const Layout& layout) {
  const auto& [group, parallel] = layout;
  return {group.rank(), group.size(), parallel.zero, parallel.bucket_size.bytes, parallel.bucket_splits};
}

NamedTensors move_buffers(const Model& model, const at::TensorOptions& options) {
  NamedTensors buffers = model.buffers();
  for (const auto& [name, buffer] : buffers) buffer.set_data(move_to(buffer, options));
  return buffers;
}

/// Each term is divided by the whole batch's count, so the gradients of the batch's parts add up to its own.
void backward(const Scores& scores, const std::vector<double>& denominators) {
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

}  // namespace

void EngineOptions::describe(Fields& fields) {
  fields
      .add("micro_batch_size", micro_batch_size, "Samples in one forward pass on one rank; by default its whole share")
      .at_least(1)
      .may_change();
  fields.add("clip_norm", clip_norm, "Scale the gradient down to at most this L2 norm").or_word("none").above(0);
  fields.add("precision", precision, "fp64 is for checking results, and runs on the aten kernels");
  fields.add("kernels", kernels, "Stoker's CPU kernels, or LibTorch's own").may_change();
  fields.add("device", device, "auto takes a GPU for each rank if there is any").may_change();
  fields.add("threads", threads, "For computing, on each rank; auto divides the cores among a host's ranks")
      .or_word("auto")
      .at_least(1)
      .at_most(1024)
      .may_change();
}

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed, const Layout& layout)
    : model_(model),
      task_(task),
      options_(options),
      seed_(seed),
      group_(layout.group),
      tensor_options_(prepare_runtime(options, group_)),
      parameters_(within(
          "parallel", [&] { return ParameterStore(model.parameters(), seed, tensor_options_, sharding_of(layout)); })),
      optimizer_(optimizer.build({parameters_})),
      reducer_(parameters_, group_, layout.parallel),
      statistics_(move_buffers(model, tensor_options_)),
      model_joins_ranks_(std::ranges::any_of(
          model.blocks(), [](const Model::Block& block) { return nn::joins_ranks(*block.module); })) {
  broadcast_model(model, group_);  // A user's own initialisation may differ between processes.
}

Tally Engine::train(const Batch& batch, int64_t step, double lr) {
  const kernels::BackendScope backend(options_.kernels);
  model_.set_training(true);
  parameters_.gradients().zero_();
  gradient_norm_.reset();

  Tally tally{batch.size(), task_.denominators(batch)};
  const Totals whole = count_over_ranks(tally);
  const Batch on_device = batch.to(tensor_options_);
  int64_t done = 0;
  for (const auto& [all, own] : partition().rounds(whole.samples)) {
    reducer_.begin(/*is_last_round=*/all.end == whole.samples);
    if (!own.empty() || model_joins_ranks_) {
      const nn::Round round({group_, all.size()});
      // For stock modules that draw from LibTorch's generator, which no checkpoint holds.
      at::manual_seed(Random(seed_).fork("forward").fork(step).bits(own.begin));
      const Scores scores = forward(on_device.slice(done, done + own.size()));
      backward(scores, whole.denominators);
      tally.add(scores);
      done += own.size();
    }
    reducer_.finish();
  }

  const auto averaging =
      statistics_.average(group_, static_cast<double>(batch.size()) / static_cast<double>(whole.samples));
  update(lr);
  averaging->wait();
  return tally;
}

Tally Engine::evaluate(const Batch& batch) {
  const kernels::BackendScope backend(options_.kernels);
  const at::NoGradGuard no_gradients;
  model_.set_training(false);
  Tally tally{batch.size(), task_.denominators(batch)};
  if (batch.size() > 0) tally.add(forward(batch.to(tensor_options_)));
  return tally;
}

double Engine::gradient_norm() {
  const kernels::BackendScope backend(options_.kernels);
  return measure_gradient().item<double>();
}

Totals Engine::count_over_ranks(const Tally& own) const {
  Totals whole;
  for (const Json& counts : group_.gather(own.read())) whole += counts;
  return whole;
}

void Engine::update(double lr) {
  if (options_.clip_norm)
    parameters_.gradients().mul_((*options_.clip_norm / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
  if (!parameters_.shards_updates()) return;
  std::vector<std::unique_ptr<Work>> gathers;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    gathers.push_back(group_.all_gather(slice(parameters_.values(), bucket.range)));
  for (const auto& gather : gathers) gather->wait();
}

const at::Tensor& Engine::measure_gradient() {
  if (gradient_norm_.defined()) return gradient_norm_;
  const at::Tensor squares = at::zeros({1}, tensor_options_.dtype(at::kDouble));
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    squares.add_(kernels::sum_of_squares(parameters_.owned_gradients(bucket)));
  if (parameters_.shards_updates()) group_.all_reduce(squares)->wait();
  return gradient_norm_ = squares.sqrt().squeeze();
}

}  // namespace stoker
