#include "stoker/config/watch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "stoker/base/text.h"

namespace stoker {

namespace {

std::optional<double> loss_in(const Json& object) {
  const Json loss = object.value("loss", Json());
  return loss.is_number() ? std::optional(loss.get<double>()) : std::nullopt;
}

}  // namespace

Mode default_mode(const std::string& metric) {
  const auto ends_with = [&](const char* word) { return metric.ends_with(word); };
  return std::ranges::any_of(std::array{"loss", "error", "perplexity", "rmse", "mae", "seconds", "bytes"}, ends_with)
             ? Mode::kMin
             : Mode::kMax;
}

void WatchOptions::describe(Fields& fields) {
  fields.add("metric", metric, "The evaluation metric to monitor");
  fields
      .add("mode", mode,
           "Whether a lower (min) or higher (max) metric is better. auto uses min for losses and errors, else max")
      .or_word("auto");
  fields
      .add("min_delta", min_delta,
           "The metric must improve by more than this to count as better. 0 counts any improvement")
      .at_least(0);
}

void WatchOptions::complete() {
  if (!mode) mode = default_mode(metric);
}

Watch::Watch(WatchOptions options, const std::vector<std::string>& available) : options_(std::move(options)) {
  options_.complete();
  if (available.empty()) throw OptionError("", "needs evaluations, but train.eval_every is never; set an interval");
  if (std::ranges::find(available, metric()) == available.end()) {
    throw OptionError("metric", "cannot be {}, which the task does not report; {}", metric(),
                      suggest(metric(), available));
  }
}

bool Watch::observe(const Metrics& metrics, int64_t step) {
  const double value = metrics.at(metric());
  const double sign = options_.mode == Mode::kMax ? 1 : -1;
  if (!std::isfinite(value) || (best_ && sign * (value - *best_) <= options_.min_delta)) {
    ++stale_;
    return false;
  }
  best_ = value;
  best_loss_ = loss_in(metrics);
  best_step_ = step;
  stale_ = 0;
  return true;
}

bool Watch::break_tie(const Metrics& metrics, int64_t step) {
  const std::optional<double> loss = loss_in(metrics);
  if (best_ != metrics.at(metric()).get<double>() || !loss || !best_loss_ || *loss >= *best_loss_) return false;
  best_loss_ = loss;
  best_step_ = step;
  return true;
}

std::string Watch::key() const { return metric() + (options_.mode == Mode::kMax ? ":max" : ":min"); }

std::string Watch::best() const {
  return best_ ? fmt::format("{} {:.4f} at step {}", metric(), *best_, best_step_) : "no finite " + metric();
}

Json Watch::state() const {
  return {{"best", best_ ? Json(*best_) : Json()},
          {"loss", best_loss_ ? Json(*best_loss_) : Json()},
          {"step", best_step_},
          {"stale", stale_}};
}

void Watch::restore(const Json& state) {
  best_ = state.at("best").is_null() ? std::nullopt : std::optional(state.at("best").get<double>());
  best_loss_ = loss_in(state);
  best_step_ = state.at("step");
  stale_ = state.at("stale");
}

std::string format_metrics(const Metrics& metrics) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics.items()) {
    if (!value.is_number_float()) continue;  // Counts would clutter the line; the metrics files still have them.
    const double number = value;
    parts.push_back(std::abs(number) < 1e5 ? fmt::format("{} {:.4f}", name, number)
                                           : fmt::format("{} {:.3e}", name, number));
  }
  return fmt::format("{}", fmt::join(parts, "  "));
}

}  // namespace stoker
