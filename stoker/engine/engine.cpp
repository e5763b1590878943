#include "stoker/engine/engine.h"

#include <cstdlib>
#include <set>

#include "stoker/engine/gradient_cache.h"
#include "stoker/engine/memory_policy.h"
#include "stoker/engine/model_state.h"
#include "stoker/engine/pipeline_evaluator.h"
#include "stoker/engine/pipeline_trainer.h"
#include "stoker/engine/weight_updater.h"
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

/// Checks that either all ranks are on the CPU, or each has a GPU to itself. It is a collective.
void check_devices(at::Device device, const Group& world) {
  const Json own = device.is_cpu() ? Json() : Json{world.host().id, gpu_identity(device)};
  const std::vector<Json> all = world.gather(own);
  if (std::ranges::any_of(all, [&](const Json& other) { return other.is_null() != own.is_null(); }))
    throw OptionError("train.device", "gives some ranks a GPU and others none; set it to cpu or cuda");
  if (device.is_cpu()) return;
  if (std::set(all.begin(), all.end()).size() < all.size()) {
    throw OptionError("train.device",
                      "gives several ranks the same GPU, and each needs its own; use fewer ranks, or set it to cpu");
  }
  // NCCL connects through sockets, which by default listen on the machine's network interface.
  if (world.host().place.size == world.size()) ::setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
}

/// Checks that the device has the precision, and that it is the same on all ranks. It is a collective.
void check_precision(const EngineOptions& options, const Group& world) {
  const Precision own = options.resolved_precision();  // This throws if the device lacks the precision.
  if (options.precision != Precision::kFastest) return;
  const std::vector<Json> all = world.gather(Codec<Precision>::write(own, {}).text);
  if (const std::set<std::string> names(all.begin(), all.end()); names.size() > 1) {
    throw OptionError("train.precision",
                      "is fastest, which means {} on these ranks' different devices; choose one of those",
                      fmt::join(names, " and "));
  }
}

/// Sets up the process for training, and returns the device and the type of the master weights.
at::TensorOptions prepare_runtime(const EngineOptions& options, const Layout& layout) {
  const Mesh& mesh = layout.mesh;
  const Group::Place on_host = mesh.world.host().place;
  const at::Device device =
      within("train", [&] { return options.device.resolve(on_host.rank, on_host.size, gpu_count()); });
  check_devices(device, mesh.world);
  check_precision(options, mesh.world);
  install_caching_allocator();
  kernels::follow_instruction_limit();
  // Next to a GPU, the cores are better spent on loading, unless they run the optimizer.
  const bool computes_on_cpu = device.is_cpu() || layout.parallel.offload == Offloading::kOptimizer;
  use_threads(options.threads.value_or(computes_on_cpu ? available_cores() : 1));
  use_device(device, options.gpu);
  for (const Axis& axis : kAxes) (mesh.*axis.group).connect(device);
  mesh.replicas.connect(device);
  return at::device(device).dtype(options.full_type());
}

}  // namespace

Layout Layout::over(const Group& ranks, const ParallelOptions& parallel) {
  return {Mesh(ranks, within("parallel", [&] { return parallel.shape_of(ranks); })), parallel};
}

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed, const Layout& layout)
    : task_(task),
      seed_(seed),
      mesh_(layout.mesh),
      tensor_options_(prepare_runtime(options, layout)),
      memory_(std::make_unique<MemoryPolicy>(model, options, device(), group())),
      state_(within("parallel",
                    [&] { return std::make_unique<ModelState>(model, options, layout, seed, tensor_options_); })),
      runner_(std::make_unique<StageRunner>(model, task, options, device())),
      updater_(std::make_unique<WeightUpdater>(state_->parameters(), optimizer, options)),
      trainer_(std::make_unique<PipelineTrainer>(*state_, *runner_, layout.parallel.schedule)),
      evaluator_(std::make_unique<PipelineEvaluator>(*state_, *runner_, task)) {}

Engine::~Engine() = default;

BatchScores Engine::train(const Batch& batch, int64_t step, double lr, const std::optional<Totals>& global) {
  const BatchScores counts{batch.size(), task_.denominators(batch)};
  PhaseTimer timer(device());
  timer.time(PhaseTimer::kForward, [&] { state_->prepare_for_forward(/*training=*/true); });

  // Every loss sum is divided by the global batch's denominator, so the ranks' gradients simply add up.
  Totals whole;
  timer.time(PhaseTimer::kCommunication, [&] { whole = global ? *global : count_global_batch(counts); });
  Offload* const offload = state_->offload();

  BatchScores scores;
  memory_->run_step(step, batch.size(), [&] {
    scores = counts;
    if (offload != nullptr) offload->begin_step();
    timer.time(PhaseTimer::kOptimizer, [&] { updater_->begin_step(whole.samples); });
    PipelineTrainer::Step passes{
        batch.to(tensor_options_),      partition().micro_batches(whole.samples), whole.denominators,
        updater_->loss_scale().value(), Random(seed_).fork("forward").fork(step), optimizer().observes_rows()};
    if (const auto* coupled = dynamic_cast<const WholeBatchTask*>(&task_))
      timer.time(PhaseTimer::kForward, [&] { cache_gradients(*coupled, *evaluator_, mesh_, passes); });
    trainer_->run(passes, scores, timer);
  });

  if (offload != nullptr) timer.time(PhaseTimer::kCommunication, [&] { offload->finish_downloads(); });

  is_updating_ = true;
  const auto averaging =
      state_->statistics().average(mesh_.data, static_cast<double>(batch.size()) / static_cast<double>(whole.samples));
  bool has_updated = false;
  timer.time(PhaseTimer::kOptimizer, [&] { has_updated = updater_->update(lr); });
  timer.time(PhaseTimer::kCommunication, [&] {
    if (has_updated) state_->sync_weights();
    averaging->wait();
  });
  if (has_updated) timer.time(PhaseTimer::kOptimizer, [&] { state_->update_average(updates()); });
  is_updating_ = false;

  scores.timer = std::move(timer);
  return as_reported(std::move(scores));
}

BatchScores Engine::evaluate(const Batch& batch) {
  const at::NoGradGuard no_gradients;
  BatchScores scores{batch.size(), task_.denominators(batch), {}, PhaseTimer(device())};
  scores.timer.time(PhaseTimer::kForward, [&] {
    state_->prepare_for_forward(/*training=*/false);
    const Batch on_device = batch.to(tensor_options_);
    // The other ranks of a split model would be in the middle of a part that failed here.
    memory_->run_evaluation(batch.size(), /*can_retry=*/!splits_model(), [&](Range part) {
      for (const Scores& some : evaluator_->run(on_device.slice(part.begin, part.end))) scores.add(some);
    });
  });
  scores.timer.time(PhaseTimer::kCommunication, [&] { evaluator_->finish(); });
  return as_reported(std::move(scores));
}

void Engine::generate(const std::function<void(const BlockRunner&)>& work) {
  const at::NoGradGuard no_gradients;
  const Scoped policy(runner_->policy());
  state_->prepare_for_forward(/*training=*/false);
  work(evaluator_->across_ranks());
  evaluator_->finish();
}

void Engine::probe_micro_batch_size(const Batch& batch, int64_t reserve) {
  state_->prepare_for_forward(/*training=*/true);
  memory_->choose_micro_batch_size(batch.size(), [&](int64_t size) {
    const at::Tensor reserved =
        at::empty({reserve + state_->data_parallel().final_buffer_bytes()}, tensor_options_.dtype(at::kByte));
    const Batch part = batch.to(tensor_options_).slice(0, size);
    auto [activations, context] = runner_->prepare(part, {.needs_every_row = true});  // The worst case.
    const Scores scores =
        runner_->score(runner_->forward(state_->model().all_blocks(), std::move(activations), context), part);
    runner_->backward(scores.losses, loss_gradients(scores, task_.denominators(batch)));
  });
}

Totals Engine::total(const BatchScores& scores) const {
  return group().reduce(scores.read(), [](Json& sum, const Json& theirs) { sum = sum.get<Totals>() += theirs; });
}

Totals Engine::count_global_batch(const BatchScores& own) const {
  std::vector<double> sums = own.denominators;
  sums.push_back(static_cast<double>(own.samples));
  mesh_.data.all_reduce(at::from_blob(sums.data(), {std::ssize(sums)}, at::kDouble))->wait();
  return {.samples = std::llround(sums.back()), .denominators = {sums.begin(), sums.end() - 1}};
}

BatchScores Engine::as_reported(BatchScores scores) const {
  return mesh_.reports() ? std::move(scores) : BatchScores{.timer = std::move(scores.timer)};
}

void Engine::with_final_weights(const std::function<void()>& work) { state_->with_average(work); }
void Engine::note_new_weights() { state_->note_new_weights(); }

void Engine::resume(int64_t updates) {
  updater_->set_updates(updates);
  state_->resume(updates);
}

std::optional<double> Engine::gradient_norm() { return updater_->gradient_norm(); }
int64_t Engine::updates() const { return updater_->updates(); }
LossScale& Engine::loss_scale() { return updater_->loss_scale(); }
Optimizer& Engine::optimizer() const { return updater_->optimizer(); }
const ParameterStore& Engine::parameters() const { return state_->parameters(); }

bool Engine::splits_model() const {
  return mesh_.data.size() < group().size() || state_->data_parallel().shards_weights();
}

Partition Engine::partition() const { return {mesh_.data.rank(), mesh_.data.size(), memory_->micro_batch_size()}; }

}  // namespace stoker
