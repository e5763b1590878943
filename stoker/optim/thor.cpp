#include "stoker/optim/thor.h"

#include <cmath>

#include "stoker/base/log.h"
#include "stoker/kernels/updates.h"
#include "stoker/optim/preconditioner.h"

namespace stoker {
namespace {

class Thor final : public Optimizer {
 public:
  Thor(const ThorOptions& options, const Context& context)
      : Optimizer(options, context, Needs::kMatrices),
        options_(options),
        velocity_(options.momentum > 0 ? add_state("momentum_buffer") : at::Tensor()),
        preconditioner_(context.parameters, options.block_size) {}

  void fit_to(const Schedule::Context& run) override { damping_ = options_.damping.build(run); }
  NamedTensors whole_state() const override { return preconditioner_.state(); }

  bool observes_rows() const override { return true; }

  void begin_step(const Step& step) override {
    samples_ = step.samples;
    if (options_.refreshes_after(step.number - 1)) preconditioner_.collect_factors(step.samples, step.loss_scale);
  }

  Json readings(int64_t updates) const override {
    Json readings = {{"damping", damping_after(std::max<int64_t>(0, updates - 1))}};
    readings.update(preconditioner_.status_counts());
    return readings;
  }

 private:
  double damping_after(int64_t updates) const {
    // A schedule may end at zero, where no factor has an inverse.
    return damping_ ? std::max(damping_->rate(updates), 1e-12) : options_.damping.start;
  }

  void apply(const std::vector<Update>& updates, int64_t number) override {
    const double damping = damping_after(number - 1);
    preconditioner_.refresh({damping, options_.refresh_threshold, options_.freeze_threshold});
    if (number == 1) announce_unobserved();

    const at::Tensor directions = copy_gradients();
    change_whole_tensors(directions, [&](const ParameterStore::Entry& entry, const at::Tensor& d) {
      if (entry.purpose.role == kernels::Role::kLayerNorm) {
        d.div_(d.square().div_(samples_).add_(std::sqrt(damping)));
      } else {
        preconditioner_.apply(entry.tensor, d);
      }
    });
    for (const UpdateList& list : by_settings(updates)) {
      kernels::sgd_update(list.values, list.parts_of(directions), list.parts_of(velocity_),
                          {list.lr, list.weight_decay, options_.momentum});
    }
  }

  void announce_unobserved() const {
    std::vector<std::string> names;
    for (const ParameterStore::Entry& entry : parameters().entries()) {
      if (entry.tensor.dim() > 1 && entry.placement.holders.is_leader() && !preconditioner_.knows(entry.tensor))
        names.push_back(entry.name);
    }
    names = mesh().pipeline.concatenate(names);
    if (!names.empty()) log::info("thor cannot observe these, which get plain momentum: {}", fmt::join(names, ", "));
  }

  ThorOptions options_;
  at::Tensor velocity_;
  Preconditioner preconditioner_;
  std::unique_ptr<Schedule> damping_;
  int64_t samples_ = 1;
};

}  // namespace

void ThorOptions::describe(Fields& fields) {
  OptimizerOptions::describe(fields);
  fields.add("momentum", momentum, "The share of the previous step's velocity that is kept. 0 turns momentum off")
      .at_least(0)
      .below(1);
  fields.add(
      "damping", damping,
      "Limits the step where the curvature is flat, to the gradient times lr / damping. A number, or a schedule");
  fields.add("frequency", frequency, "The number of updates between two measurements of the curvature").at_least(1);
  fields
      .add("first_stage_steps", first_stage_steps,
           "Measure the curvature at each of this many first updates. 0 turns this off")
      .at_least(0);
  fields.add("dynamic_frequency", dynamic_frequency,
             "After first_stage_steps, double the interval between measurements until it reaches frequency");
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
}

void ThorOptions::complete() const {
  if (freeze_threshold > refresh_threshold)
    throw OptionError("freeze_threshold", "must be at most refresh_threshold, {}; got {}", refresh_threshold,
                      freeze_threshold);
}

bool ThorOptions::refreshes_after(int64_t updates) const {
  if (!dynamic_frequency) return updates < first_stage_steps || updates % frequency == 0;
  int64_t since = updates - std::max<int64_t>(0, first_stage_steps - 1);
  for (int64_t interval = 2; since > 0 && interval < frequency; interval *= 2) {
    since -= interval;
    if (since < 0) return false;
  }
  return since <= 0 || since % frequency == 0;
}

std::unique_ptr<Optimizer> ThorOptions::build(const Optimizer::Context& context) const {
  return std::make_unique<Thor>(*this, context);
}

}  // namespace stoker
