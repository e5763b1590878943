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

}  // namespace stoker
