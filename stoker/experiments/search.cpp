#include "stoker/experiments/search.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/random.h"
#include "stoker/base/text.h"
#include "stoker/experiments/sweep.h"

namespace stoker {
namespace {

constexpr auto kDistributionExamples =
    "a distribution: {uniform: [0, 0.3]}, {log_uniform: [1e-5, 1e-3]}, {integer: [2, 8]} or {choice: [16, 32]}";

std::pair<double, double> bounds_of(const Source& range) {
  const std::vector<Value>& items = range.value.items;
  const auto bound = [&](size_t i) { return items.size() == 2 ? parse_number(items[i].text).value_or(NAN) : NAN; };
  const double low = bound(0);
  const double high = bound(1);
  if (!std::isfinite(high - low) || low >= high) detail::fail_expected(range, "two numbers, the lower one first");
  return {low, high};
}

/// Returns the value at `quantile`, from 0 to 1, of a distribution such as `uniform: [0, 1]`.
Value value_at(const Source& distribution, double quantile) {
  const Value& written = distribution.value;
  if (written.key == "choice") {
    if (written.items.empty()) detail::fail_expected(distribution, "a list of the values to choose from");
    return written.items[static_cast<size_t>(quantile * static_cast<double>(written.items.size()))];
  }
  const auto [low, high] = bounds_of(distribution);
  Value value = written.items.front();
  if (written.key == "integer") {
    if (low != std::floor(low) || high != std::floor(high)) detail::fail_expected(distribution, "two whole numbers");
    value.text = fmt::format("{:.0f}", low + std::floor(quantile * (high - low + 1)));
    return value;
  }
  const bool is_logarithmic = written.key == "log_uniform";
  if (is_logarithmic && low <= 0) detail::fail_expected(distribution, "two numbers above 0");
  const double exact = is_logarithmic ? low * std::pow(high / low, quantile) : std::lerp(low, high, quantile);
  // Three digits are easy to read and to copy. A narrow range, such as [0.998, 0.999], gets more.
  const int digits = 3 + std::max(0, static_cast<int>(std::log10(std::abs(exact) / (high - low) + 1)));
  const double rounded = parse_number(fmt::format("{:.{}g}", exact, digits)).value_or(exact);
  value.text = fmt::format("{}", std::clamp(rounded, low, high));
  return value;
}

bool is_distribution(const Value& value) {
  constexpr std::array kNames{"uniform", "log_uniform", "integer", "choice"};
  return value.is_map() && value.items.size() == 1 && value.items.front().is_list() &&
         std::ranges::count(kNames, value.items.front().key) > 0;
}

/// Adds a draw of each key in `space` to every trial. Keys may be dotted or nested.
void add_draws(const Source& space, const std::string& prefix, const Random& random, std::vector<Assignments>& trials) {
  for (const Value& entry : space.value.items) {
    const Source source{entry, join_keys(space.key, entry.key)};
    const std::string key = join_keys(prefix, entry.key);
    if (is_distribution(entry)) {
      for (int64_t i = 0; Assignments& trial : trials)
        trial.emplace_back(value_at(source.at(entry.items.front().key), random.fork(key).uniform(i++))).key = key;
    } else if (entry.is_map() && !entry.items.empty() && std::ranges::all_of(entry.items, &Value::is_map)) {
      add_draws(source, key, random, trials);
    } else {
      detail::fail_expected(source, kDistributionExamples);
    }
  }
}

}  // namespace

void SearchOptions::describe(Fields& fields) {
  fields.add("trials", trials, "How many sets of values to draw").required().at_least(1).at_most(Sweep::kMostTrials);
  fields.add("seed", seed, "The seed of the draws").at_least(0);
  fields
      .add("space", space,
           "A map from recipe keys to distributions, such as {optimizer.lr: {log_uniform: [1e-4, 1e-1]}}")
      .required();
}

std::vector<Assignments> SearchOptions::draw(const Source& source) const {
  if (!space.is_map() || space.items.empty())
    detail::fail_expected(source.at("space"),
                          "a map from keys to distributions, such as {optimizer.lr: {log_uniform: [1e-4, 1e-1]}}");
  std::vector<Assignments> drawn(static_cast<size_t>(trials));
  add_draws(source.at("space"), "", Random(static_cast<uint64_t>(seed)).fork("search"), drawn);
  return drawn;
}

}  // namespace stoker
