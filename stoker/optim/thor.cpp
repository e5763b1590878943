#include "stoker/optim/thor.h"

#include <bit>
#include <cmath>

#include "stoker/base/log.h"
#include "stoker/kernels/updates.h"
#include "stoker/optim/matrix_momentum.h"
#include "stoker/optim/preconditioner.h"

namespace stoker {
namespace {

/// Adds what both forms of THOR need to an optimizer: the damping's schedule, and the refreshes of the curvature.
template <class Base>
class WithCurvature : public Base {
 public:
  void fit_to(const Schedule::Context& run) override { damping_ = options_.damping.build(run); }
  NamedTensors whole_state() const override { return preconditioner_.state(); }

  bool observes_rows() const override { return true; }

  void begin_step(const Optimizer::Step& step) override {
    samples_ = step.samples;
    if (options_.refreshes_after(step.number - 1, is_relative_))
      preconditioner_.collect_factors(step.samples, step.loss_scale);
  }

  Json readings(int64_t updates) const override {
    Json readings = {{"damping", damping_after(std::max<int64_t>(0, updates - 1))}};
    readings.update(preconditioner_.status_counts());
    return readings;
  }

 protected:
  template <class Setting>
  WithCurvature(const ThorOptions& options, const Optimizer::Context& context, Curvature::Form form, Setting setting)
      : Base(options, context, std::move(setting)),
        options_(options),
        is_relative_(form.decay),
        preconditioner_(context.parameters, form) {}

  /// Rebuilds the inverse factors if this update measured them, and returns its damping.
  double refresh(int64_t number) {
    const double damping = damping_after(number - 1);
    preconditioner_.refresh({damping, options_.refresh_threshold, options_.freeze_threshold});
    if (number == 1) {
      log::info("thor uses its {} form", is_relative_ ? "relative" : "published");
      preconditioner_.announce_unobserved();
    }
    return damping;
  }

  const ThorOptions& options() const { return options_; }
  const Preconditioner& preconditioner() const { return preconditioner_; }
  int64_t samples() const { return samples_; }

 private:
  double damping_after(int64_t updates) const {
    // A schedule may end at zero, where no factor has an inverse.
    return damping_ ? std::max(damping_->rate(updates), 1e-12) : options_.damping.start;
  }

  ThorOptions options_;
  bool is_relative_;
  Preconditioner preconditioner_;
  std::unique_ptr<Schedule> damping_;
  int64_t samples_ = 1;
};

/// Applies momentum to the preconditioned gradient, as Chen and others (2021) do.
class PublishedThor final : public WithCurvature<Optimizer> {
 public:
  PublishedThor(const ThorOptions& options, const Context& context)
      : WithCurvature(options, context, {options.block_size}, Needs::kMatrices),
        velocity_(options.momentum > 0 ? add_state("momentum_buffer") : at::Tensor()) {}

 private:
  void apply(const std::vector<Update>& updates, int64_t number) override {
    const double damping = refresh(number);
    const at::Tensor directions = copy_gradients();
    change_whole_tensors(directions, [&](const ParameterStore::Entry& entry, const at::Tensor& d) {
      if (const std::optional<double> limit = options().clip_tensor_norm) d.div_((d.norm() / *limit).clamp_min(1));
      if (entry.purpose.role == kernels::Role::kLayerNorm) {
        d.div_(d.square().div_(samples()).add_(std::sqrt(damping)));
      } else {
        preconditioner().apply(entry.tensor, d);
      }
    });
    for (const UpdateList& list : by_settings(updates)) {
      kernels::sgd_update(list.values, list.parts_of(directions), list.parts_of(velocity_),
                          {list.lr, list.weight_decay, options().momentum});
    }
  }

  at::Tensor velocity_;
};

/// Preconditions each hidden matrix's momentum, and gives the step the size that Muon's has. The scales of a
/// transformer's factors differ by many orders of magnitude between layers, so that no absolute damping suits them all.
class RelativeThor final : public WithCurvature<MatrixMomentum> {
 public:
  RelativeThor(const ThorOptions& options, const Context& context)
      : WithCurvature(
            options, context, {options.block_size, options.factor_decay},
            Settings{options.momentum, static_cast<const AdamOptions&>(options.adamw), options.adamw_lr_scale}) {}

 private:
  void prepare(int64_t number) override { refresh(number); }

  void to_step(const ParameterStore::Entry& entry, const at::Tensor& momentum) const override {
    preconditioner().apply(entry.tensor, momentum);
    // The floor is above the range in which float32 squares vanish, and lets a momentum without gradients fade out.
    momentum.mul_(std::sqrt(static_cast<double>(momentum.size(0))) / momentum.norm().clamp_min(1e-12));
  }
};

}  // namespace

void ThorOptions::describe(Fields& fields) {
  OptimizerOptions::describe(fields);
  fields.add("form", form,
             "published is the update of THOR's paper. relative makes the damping relative to each factor's scale, and "
             "gives all layers steps of one size. auto is relative for transformers, and published otherwise");
  fields.add("momentum", momentum, "The share of the previous step's velocity that is kept. 0 turns momentum off")
      .at_least(0)
      .below(1);
  fields.add(
      "damping", damping,
      "Keeps the step small where the curvature is flat. Its root is added to each factor. A number, or a schedule");
  fields.add("frequency", frequency, "The number of updates between two measurements of the curvature").at_least(1);
  fields
      .add("first_stage_steps", first_stage_steps,
           "Measure the curvature at each of this many first updates. 0 turns this off")
      .at_least(0);
  fields.add(
      "dynamic_frequency", dynamic_frequency,
      "After first_stage_steps, lengthen the interval between measurements gradually until it reaches frequency");
  fields
      .add("block_size", block_size,
           "The size of the diagonal blocks that approximate each Kronecker factor. Larger is more exact and slower")
      .at_least(1)
      .at_most(16384);
  fields
      .add("refresh_threshold", refresh_threshold,
           "Invert a layer's factors again only if their trace has changed by more than this fraction")
      .at_least(0);
  fields
      .add("freeze_threshold", freeze_threshold,
           "Stop measuring a layer for good once its trace changes by less than this fraction. 0 turns this off")
      .at_least(0);
  fields
      .add("clip_tensor_norm", clip_tensor_norm,
           "In the published form, scale each tensor's gradient down to at most this L2 norm. none turns this off")
      .or_word("none")
      .above(0);
  fields
      .add("factor_decay", factor_decay,
           "In the relative form, the share of the earlier factors in their average with a new measurement")
      .at_least(0)
      .below(1);
  fields
      .add("adamw_lr_scale", adamw_lr_scale,
           "In the relative form, the learning rate of the parameters that AdamW updates, as a fraction of lr")
      .at_least(0);
  fields.add("betas", adamw.betas, "In the relative form, AdamW's decay rates for the gradient and for its square")
      .at_least(0)
      .below(1);
  fields.add("eps", adamw.eps, "In the relative form, what AdamW adds to its denominator").above(0);
}

void ThorOptions::complete() const {
  adamw.complete();
  if (clip_tensor_norm && form != ThorForm::kPublished)
    throw OptionError("clip_tensor_norm", "is only for the published form; set form to published, or leave it out");
  if (freeze_threshold > refresh_threshold)
    throw OptionError("freeze_threshold", "must be at most refresh_threshold, {}; got {}", refresh_threshold,
                      freeze_threshold);
}

bool ThorOptions::refreshes_after(int64_t updates, bool is_relative) const {
  if (!dynamic_frequency) return updates < first_stage_steps || updates % frequency == 0;
  if (is_relative) {
    // Steps of a fixed size make the curvature drift for longer, so the interval stays a fraction of the run so far.
    const auto interval = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(updates) / 8));
    return updates < first_stage_steps || updates % std::clamp<int64_t>(interval, 1, frequency) == 0;
  }
  int64_t since = updates - std::max<int64_t>(0, first_stage_steps - 1);
  for (int64_t interval = 2; since > 0 && interval < frequency; interval *= 2) {
    since -= interval;
    if (since < 0) return false;
  }
  return since <= 0 || since % frequency == 0;
}

std::unique_ptr<Optimizer> ThorOptions::build(const Optimizer::Context& context) const {
  if (context.parameters.mesh().sequence.size() > 1 || context.parameters.offloads()) {
    throw OptionError("type", "is thor, whose measurements of the layers do not work with {}; use muon or adamw",
                      context.parameters.offloads() ? "parallel.offload" : "parallel.sequence");
  }
  const bool is_relative = form == ThorForm::kAuto ? !context.began_in_format_1 && context.parameters.has_layer_norms()
                                                   : form == ThorForm::kRelative;
  if (is_relative) return std::make_unique<RelativeThor>(*this, context);
  return std::make_unique<PublishedThor>(*this, context);
}

}  // namespace stoker
