#include "stoker/engine/engine.h"

#include <algorithm>

#include "stoker/base/trace.h"
#include "stoker/engine/state.h"
#include "stoker/kernels/updates.h"
#include "stoker/nn/round.h"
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
  return at::device(device).dtype(options.full_type());
}

NamedTensors move_buffers(const Model& model, const at::TensorOptions& options) {
  NamedTensors buffers = model.buffers();
  for (const auto& [name, buffer] : buffers) buffer.set_data(move_to(buffer, options));
  return buffers;
}

}  // namespace

Engine::Engine(const Model& model, const Task& task, const Choice<Optimizer>& optimizer, const EngineOptions& options,
               uint64_t seed, const Layout& layout)
    : model_(model),
      task_(task),
      options_(options),
      seed_(seed),
      group_(layout.group),
      tensor_options_(prepare_runtime(options, group_)),
      budget_(options, device(), group_.on_host().size),
      parameters_(within("parallel",
                         [&] {
                           return ParameterStore(model.parameters(), seed, tensor_options_,
                                                 layout.parallel.sharding(group_.rank(), group_.size()));
                         })),
      optimizer_(optimizer.build({parameters_, group_})),
      passes_(model, task, options, parameters_),
      reducer_(parameters_, group_, layout.parallel),
      statistics_(move_buffers(model, tensor_options_)),
      loss_scale_(options.scaling()),
      model_joins_ranks_(std::ranges::any_of(model.blocks(),
                                             [](const Model::Block& block) { return nn::joins_ranks(*block.module); })),
      micro_batch_size_(options.micro_batch_size.samples) {
  broadcast_model(model, group_);  // A user's own initialisation may differ between processes.
  if (options.ema) average_.emplace(parameters_, model.buffers(), *options.ema);
}

Tally Engine::train(const Batch& batch, int64_t step, double lr) {
  model_.set_training(true);
  Tally blank{batch.size(), task_.denominators(batch)};
  const Totals whole = count_over_ranks(blank);
  Tally tally = accumulate_within_budget(batch, step, whole, blank);

  const auto averaging =
      statistics_.average(group_, static_cast<double>(batch.size()) / static_cast<double>(whole.samples));
  update(lr, tally.times);
  trace::timed("communication", tally.times.communication, [&] {
    if (parameters_.shards_updates() && !has_skipped_) share_updated_values(parameters_, group_);
    averaging->wait();
  });
  if (average_ && !has_skipped_) trace::timed("optimizer", tally.times.optimizer, [&] { average_->take_in(updates_); });
  return tally;
}

std::optional<double> Engine::gradient_norm() {
  return has_skipped_ ? std::nullopt : std::optional(measure_gradient().item<double>());
}

Totals Engine::count_over_ranks(Tally& own) const {
  const trace::Span span("communication", own.times.communication);
  Totals whole;
  for (const Json& counts : group_.gather(own.read())) whole += counts;
  return whole;
}

/// Leaves the whole batch's gradient, times the loss scale, in the store.
Tally Engine::accumulate(const Batch& batch, int64_t step, const Totals& whole, Tally tally) {
  trace::timed("optimizer", tally.times.optimizer, [&] { parameters_.gradients().zero_(); });
  passes_.set_tap(optimizer_->begin_step({updates_ + 1, whole.samples, loss_scale_.value()}));
  const Batch on_device = batch.to(tensor_options_);
  const Random random = Random(seed_).fork("forward").fork(step);
  int64_t done = 0;
  for (const auto& [all, own] : partition().rounds(whole.samples)) {
    reducer_.begin(/*is_last_round=*/all.end == whole.samples);
    if (!own.empty() || model_joins_ranks_) {
      const Scoped round(nn::Round{{group_, all.size()}, random, own.begin});
      // For stock modules that draw from LibTorch's generator, which no checkpoint holds.
      at::manual_seed(random.bits(own.begin));
      const Batch part = on_device.slice(done, done + own.size());
      const Scores scores = trace::timed("forward", tally.times.forward, [&] { return passes_.forward(part); });
      trace::timed("backward", tally.times.backward,
                   [&] { passes_.backward(scores, whole.denominators, loss_scale_.value()); });
      tally.add(scores);
      done += own.size();
    }
    trace::timed("communication", tally.times.communication, [&] { reducer_.finish(); });
  }
  return tally;
}

void Engine::update(double lr, Times& times) {
  const trace::Span span("optimizer", times.optimizer);
  const Scoped policy(passes_.policy());
  gradient_norm_.reset();
  if (loss_scale_.is_on()) parameters_.gradients().div_(loss_scale_.value());
  // The norm is that of the reduced gradient, so an overflow on one rank shows on all.
  has_skipped_ = loss_scale_.skips_overflow() && !std::isfinite(measure_gradient().item<double>());
  loss_scale_.observe(has_skipped_);
  if (has_skipped_) return;
  if (options_.clip_norm)
    parameters_.gradients().mul_((*options_.clip_norm / (measure_gradient() + 1e-6)).clamp_max(1));
  optimizer_->update(lr, ++updates_);
  passes_.note_new_weights();
}

const at::Tensor& Engine::measure_gradient() {
  if (gradient_norm_.defined()) return gradient_norm_;
  const Scoped policy(passes_.policy());
  const at::Tensor squares = at::zeros({1}, tensor_options_.dtype(at::kDouble));
  for (const ParameterStore::Bucket& bucket : parameters_.buckets())
    squares.add_(kernels::sum_of_squares(parameters_.owned_gradients(bucket)));
  if (parameters_.shards_updates()) group_.all_reduce(squares)->wait();
  return gradient_norm_ = squares.sqrt().squeeze();
}

}  // namespace stoker
