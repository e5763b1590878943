#include "stoker/engine/engine.h"

#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/engine/executor.h"
#include "stoker/engine/memory_budget.h"
#include "stoker/engine/running_statistics.h"
#include "stoker/engine/weight_average.h"
#include "stoker/kernels/updates.h"
#include "stoker/runtime/allocator.h"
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
at::TensorOptions prepare_runtime(const EngineOptions& options, const Mesh& mesh) {
  const Group::Place on_host = mesh.world.host().place;
  const at::Device device =
      within("train", [&] { return options.device.resolve(on_host.rank, on_host.size, gpu_count()); });
  for (const Json& other : mesh.world.gather(device.is_cpu())) {
    if (other != device.is_cpu())
      throw OptionError("train.device", "gives some ranks a GPU and others none; set it to cpu or cuda");
  }
  install_caching_allocator();
  kernels::follow_instruction_limit();
  // Beside a GPU, the cores are better spent on loading.
  use_threads(options.threads.value_or(device.is_cpu() ? available_cores() : 1));
  use_device(device);
  for (const Group& group : {mesh.data, mesh.tensor, mesh.pipeline}) group.connect(device);
  return at::device(device).dtype(options.full_type());
}

/// Gives every rank the leader's values of the tensors that came with their own, which may differ between processes.
void agree_on_given_values(const Model& model, const Group& group) {
  if (group.size() == 1) return;
  NamedTensors given = model.buffers();
  for (const nn::Parameter& parameter : model.parameters()) {
    if (!parameter.initializer) given.emplace_back(parameter.name, parameter.tensor.detach());
  }
  for (const auto& [name, tensor] : given) {
    const at::Tensor dense = tensor.cpu().contiguous();
    group.broadcast(dense.view(-1))->wait();
    tensor.copy_(dense);
  }
}

/// Returns those of this rank's blocks.
NamedTensors settle_buffers(const Model& model, const Stages& stages, const Mesh& mesh,
                            const at::TensorOptions& options) {
  agree_on_given_values(model, mesh.world);
  NamedTensors buffers;
  for (const int64_t block : stages.blocks_of_rank(mesh.pipeline.rank()))
    std::ranges::copy(model.blocks()[static_cast<size_t>(block)].buffers(), std::back_inserter(buffers));
  for (const auto& [name, buffer] : buffers) buffer.set_data(move_to(buffer, options).contiguous());
  return buffers;
}

/// An average of equal statistics would round them.
NamedTensors without_frozen(NamedTensors buffers, const Model& model) {
  std::erase_if(buffers, [&](const auto& named) { return model.is_frozen_statistic(named.second); });
  return buffers;
}

}  // namespace

Layout Layout::over(const Group& ranks, const ParallelOptions& parallel) {
  return {Mesh(ranks, within("parallel", [&] { return parallel.shape_of(ranks); })), parallel};
}

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed, const Layout& layout)
    : model_(model),
      task_(task),
      options_(options),
      seed_(seed),
      mesh_(layout.mesh),
      stages_(within("parallel", [&] { return std::make_unique<Stages>(model, layout.parallel, layout.block_costs); })),
      tensor_options_(prepare_runtime(options, mesh_)),
      budget_(std::make_unique<MemoryBudget>(options, device(), group().host().place.size)),
      buffers_(settle_buffers(model, *stages_, mesh_, tensor_options_)),
      parameters_(within("parallel",
                         [&] {
                           return ParameterStore(model.parameters(), seed, tensor_options_,
                                                 shard(model, *stages_, mesh_, layout.parallel));
                         })),
      optimizer_(optimizer.build({parameters_})),
      executor_(std::make_unique<Executor>(model, task, *stages_, parameters_, options, layout.parallel)),
      post_(std::make_unique<Post>(group())),
      statistics_(std::make_unique<RunningStatistics>(without_frozen(buffers_, model))),
      loss_scale_(options.scaling()),
      micro_batch_size_(options.micro_batch_size.samples) {
  if (options.ema) average_ = std::make_unique<WeightAverage>(parameters_, buffers_, *options.ema);
}

Engine::~Engine() = default;

Tally Engine::train(const Batch& batch, int64_t step, double lr) {
  refresh_weights();
  model_.set_training(true);
  Tally blank{batch.size(), task_.denominators(batch)};
  const Totals whole = count_over_ranks(blank);
  Tally tally = accumulate_within_budget(batch, step, whole, blank);

  is_updating_ = true;
  const auto averaging =
      statistics_->average(mesh_.data, static_cast<double>(batch.size()) / static_cast<double>(whole.samples));
  update(lr, tally.times);
  trace::timed("communication", tally.times.communication, [&] {
    if (!has_skipped_) share_updated_values();
    averaging->wait();
  });
  if (average_ && !has_skipped_) trace::timed("optimizer", tally.times.optimizer, [&] { average_->take_in(updates_); });
  is_updating_ = false;
  return as_reported(std::move(tally));
}

Totals Engine::total(const Tally& tally) const {
  Totals sum;
  for (const Json& theirs : group().gather(tally.read())) sum += theirs;
  return sum;
}

void Engine::note_new_weights() { executor_->passes().note_new_weights(); }

int64_t Engine::take_bucket_bytes() { return executor_->reducer().take_peak_bytes(); }

std::optional<double> Engine::gradient_norm() {
  return has_skipped_ ? std::nullopt : std::optional(measure_gradient().item<double>());
}

Totals Engine::count_over_ranks(Tally& own) const {
  const trace::Span span("communication", own.times.communication);
  Totals whole;
  for (const Json& counts : mesh_.data.gather(own.read())) whole += counts;
  return whole;
}

/// Leaves the whole batch's gradient, times the loss scale, in the store.
Tally Engine::accumulate(const Batch& batch, int64_t step, const Totals& whole, Tally tally) {
  trace::timed("optimizer", tally.times.optimizer, [&] { parameters_.gradients().zero_(); });
  executor_->passes().set_tap(optimizer_->begin_step({updates_ + 1, whole.samples, loss_scale_.value()}));
  executor_->train({batch.to(tensor_options_), partition().rounds(whole.samples), whole.denominators,
                    loss_scale_.value(), Random(seed_).fork("forward").fork(step)},
                   tally);
  return tally;
}

void Engine::update(double lr, Times& times) {
  const trace::Span span("optimizer", times.optimizer);
  const Scoped policy(executor_->passes().policy());
  gradient_norm_.reset();
  if (loss_scale_.is_on()) parameters_.gradients().div_(loss_scale_.value());
  // The norm is that of the reduced gradient, so an overflow on one rank shows on all.
  has_skipped_ = loss_scale_.skips_overflow() && !std::isfinite(measure_gradient().item<double>());
  loss_scale_.observe(has_skipped_);
  if (has_skipped_) return;
  if (options_.clip_norm)
    parameters_.gradients().mul_((*options_.clip_norm / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
}

const at::Tensor& Engine::measure_gradient() {
  if (gradient_norm_.defined()) return gradient_norm_;
  const Scoped policy(executor_->passes().policy());
  const at::Tensor squares = at::zeros({1}, tensor_options_.dtype(at::kDouble));
  for (const at::Tensor& part : parameters_.distinct_gradients()) squares.add_(kernels::sum_of_squares(part));
  if (parameters_.shards_updates()) mesh_.data.all_reduce(squares)->wait();
  mesh_.tensor.all_reduce(squares)->wait();
  mesh_.pipeline.all_reduce(squares)->wait();
  return gradient_norm_ = squares.sqrt().squeeze();
}

/// Under ZeRO 1 and 2, each rank has changed only what it owns of the weights that all keep.
void Engine::share_updated_values() {
  note_new_weights();
  if (!parameters_.shards_updates() || parameters_.shards_values()) return;
  std::vector<std::unique_ptr<Work>> gathers;
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    gathers.push_back(mesh_.data.all_gather(slice(parameters_.values(), bucket.range)));
  for (const auto& gather : gathers) gather->wait();
}

Tally Engine::as_reported(Tally tally) const {
  const bool reports = mesh_.tensor.is_leader() && mesh_.pipeline.rank() + 1 == mesh_.pipeline.size();
  return reports ? std::move(tally) : Tally{.times = tally.times};
}

}  // namespace stoker
