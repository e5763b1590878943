#include "stoker/optim/schedules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "stoker/base/log.h"

namespace stoker {
namespace {

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

void add_factor(Fields& fields, double& factor) {
  fields
      .add("factor", factor,
           "The factor by which each reduction multiplies the learning rate; 1 keeps the rate constant")
      .above(0)
      .at_most(1);
}

class Plateau final : public Schedule {
 public:
  Plateau(const PlateauScheduleOptions& options, const Context& context)
      : Schedule(context.steps("warmup", options.warmup)),
        options_(options),
        lr_(context.lr),
        floor_(options.floor(context)),
        watch_(options.watch, context.metrics) {}

  void observe(const Metrics& metrics, int64_t step) override {
    watch_.observe(metrics, step);
    if (watch_.stale() <= options_.patience) return;
    watch_.reset_stale_count();
    ++cuts_;
    log::info("no gain on {}: the learning rate is now {:.3g}", watch_.best(), curve(step));
  }

  Json state() const override { return {{"watch", watch_.state()}, {"cuts", cuts_}}; }
  void restore(const Json& state) override {
    watch_.restore(state.at("watch"));
    cuts_ = state.at("cuts");
  }

 private:
  double curve(int64_t /*updates*/) const override { return std::max(floor_, lr_ * std::pow(options_.factor, cuts_)); }

  PlateauScheduleOptions options_;
  double lr_;
  double floor_;
  Watch watch_;
  int64_t cuts_ = 0;
};

}  // namespace

std::unique_ptr<Schedule> ConstantScheduleOptions::build(const Schedule::Context& context) const {
  return following(context, [lr = context.lr](int64_t /*updates*/) { return lr; });
}

void FallingScheduleOptions::describe(Fields& fields) {
  ScheduleOptions::describe(fields);
  fields.add("end_lr", end_lr, "The lowest learning rate that the schedule decays to").at_least(0);
}

double FallingScheduleOptions::floor(const Schedule::Context& context) const {
  if (end_lr > context.lr) throw OptionError("end_lr", "must be at most optimizer.lr, {}; got {}", context.lr, end_lr);
  return end_lr;
}

void DecayOptions::describe(Fields& fields) {
  FallingScheduleOptions::describe(fields);
  fields
      .add("over", over,
           "The point at which the decay ends, counted from the start of the run; auto is the end of the run")
      .or_word("auto")
      .above(0);
}

std::unique_ptr<Schedule> DecayOptions::decay_to_end(const Schedule::Context& context,
                                                     std::function<double(double)> remaining) const {
  if (!over && context.duration.is_time()) {
    throw OptionError("over",
                      "is needed, since train.duration is a time ({}) and this schedule depends on the end; "
                      "set one of them in epochs, steps or samples",
                      context.duration.str());
  }
  const int64_t begin = context.steps("warmup", warmup);
  const int64_t length = std::max<int64_t>(1, context.steps("over", over.value_or(context.duration)) - begin);
  return following(context,
                   [=, remaining = std::move(remaining), high = context.lr, low = floor(context)](int64_t updates) {
                     return low + (high - low) * remaining(std::clamp(ratio(updates - begin, length), 0.0, 1.0));
                   });
}

std::unique_ptr<Schedule> DecayOptions::open_ended(const Schedule::Context& context,
                                                   std::function<double(int64_t)> share) const {
  const int64_t end = over ? context.steps("over", *over) : std::numeric_limits<int64_t>::max();
  return following(context, [=, share = std::move(share), high = context.lr, low = floor(context)](int64_t updates) {
    return std::max(low, high * share(std::min(updates, end)));
  });
}

std::unique_ptr<Schedule> CosineScheduleOptions::build(const Schedule::Context& context) const {
  return decay_to_end(context, [](double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; });
}

void PolynomialScheduleOptions::describe(Fields& fields) {
  DecayOptions::describe(fields);
  fields.add("power", power, "The exponent in (1 - progress)^power; 1 gives a linear decay").above(0);
}

std::unique_ptr<Schedule> PolynomialScheduleOptions::build(const Schedule::Context& context) const {
  return decay_to_end(context, [exponent = power](double progress) { return std::pow(1 - progress, exponent); });
}

void StepScheduleOptions::describe(Fields& fields) {
  DecayOptions::describe(fields);
  fields
      .add("milestones", milestones,
           "The points at which the learning rate is reduced, counted from the start of the run")
      .required();
  add_factor(fields, factor);
}

std::unique_ptr<Schedule> StepScheduleOptions::build(const Schedule::Context& context) const {
  std::vector<int64_t> steps;
  steps.reserve(milestones.size());
  for (const Duration& milestone : milestones) steps.push_back(context.steps("milestones", milestone));
  return open_ended(context, [steps, base = factor](int64_t updates) {
    return std::pow(base, std::ranges::count_if(steps, [&](int64_t step) { return step <= updates; }));
  });
}

void ExponentialScheduleOptions::describe(Fields& fields) {
  DecayOptions::describe(fields);
  add_factor(fields, factor);
  fields.add("every", every, "The interval between reductions of the learning rate, counted from the start of the run")
      .above(0);
  fields.add("smooth", smooth, "Decay a little at every step, instead of once at the end of each interval");
}

std::unique_ptr<Schedule> ExponentialScheduleOptions::build(const Schedule::Context& context) const {
  return open_ended(context,
                    [interval = context.steps("every", every), base = factor, gradual = smooth](int64_t updates) {
                      const double intervals = ratio(updates, interval);
                      return std::pow(base, gradual ? intervals : std::floor(intervals));
                    });
}

std::unique_ptr<Schedule> InverseSqrtScheduleOptions::build(const Schedule::Context& context) const {
  const int64_t peak = std::max<int64_t>(1, context.steps("warmup", warmup));
  return open_ended(context, [peak](int64_t updates) { return std::sqrt(ratio(peak, std::max(updates + 1, peak))); });
}

void PlateauScheduleOptions::describe(Fields& fields) {
  FallingScheduleOptions::describe(fields);
  watch.describe(fields);
  fields
      .add("patience", patience,
           "The number of evaluations without an improvement that are tolerated. The next one reduces the learning "
           "rate, as in PyTorch")
      .at_least(0);
  add_factor(fields, factor);
}

std::unique_ptr<Schedule> PlateauScheduleOptions::build(const Schedule::Context& context) const {
  return std::make_unique<Plateau>(*this, context);
}

}  // namespace stoker
