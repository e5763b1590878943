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

double Totals::loss() const {
  double total = 0;
  for (size_t i = 0; i < losses.size(); ++i) {
    if (denominators[i] > 0) total += losses[i] / denominators[i];
  }
  return total;
}

std::vector<std::string> Task::metric_names() const {
  const Metrics empty = metrics({});
  std::vector<std::string> names;
  for (const auto& [name, value] : empty.items()) names.push_back(name);
  return names;
}

}  // namespace stoker
