#include "stoker/tasks/task.h"

#include <algorithm>

namespace stoker {
namespace {

void add_to(std::vector<double>& sums, const std::vector<double>& terms) {
  sums.resize(std::max(sums.size(), terms.size()));
  for (size_t i = 0; i < terms.size(); ++i) sums[i] += terms[i];
}

}  // namespace

Totals& Totals::operator+=(const Totals& other) {
  samples += other.samples;
  add_to(losses, other.losses);
  add_to(denominators, other.denominators);
  add_to(statistics, other.statistics);
  return *this;
}

double Totals::mean_of(double sum, size_t term) const {
  return term < denominators.size() && denominators[term] > 0 ? sum / denominators[term] : 0;
}

double Totals::loss() const {
  double total = 0;
  for (size_t i = 0; i < losses.size(); ++i) total += term(i);
  return total;
}

std::vector<std::string> Task::metric_names() const {
  const Metrics empty = metrics(empty_evaluation());
  std::vector<std::string> names;
  for (const auto& [name, value] : empty.items()) names.push_back(name);
  return names;
}

std::vector<Json> Task::predict(const Model& /*model*/, std::span<const Query> /*queries*/,
                                const Asking& /*asking*/) const {
  throw InputError("this run's task makes no predictions; those of classifiers and of translation do");
}

std::vector<Json> Task::interpret(const Tensors& /*outputs*/, const Asking& asking) const {
  return Task::predict({}, {}, asking);
}

}  // namespace stoker
