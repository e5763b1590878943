#include "stoker/engine/batch_scores.h"

namespace stoker {

void BatchScores::add(const Scores& scores) {
  Scores& part = parts.emplace_back();
  for (const at::Tensor& loss : scores.losses) part.losses.push_back(loss.detach());
  if (scores.statistics.defined()) part.statistics = scores.statistics.detach();
  part.per_sample = scores.per_sample;
}

Totals BatchScores::read() const {
  Totals totals{.samples = samples, .denominators = denominators};
  for (const Scores& part : parts) {
    Totals read;
    for (const at::Tensor& loss : part.losses) read.losses.push_back(loss.item<double>());
    if (part.statistics.defined()) read.statistics = to_doubles(part.statistics);
    totals += read;
  }
  return totals;
}

}  // namespace stoker
