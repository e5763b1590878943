#include "stoker/tasks/class_counts.h"

#include <cmath>

namespace stoker {

at::Tensor ClassCounts::sums(const at::Tensor& is_guess, const at::Tensor& is_label) {
  return at::stack({is_guess & is_label, is_guess, is_label}, 2).sum(0).flatten();
}

ClassCounts::ClassCounts(std::span<const double> sums) {
  for (size_t i = 0; i + 2 < sums.size(); i += 3) classes_.push_back({sums[i], sums[i + 1], sums[i + 2]});
}

ClassCounts::ClassCounts(const at::Tensor& sums) : ClassCounts(to_doubles(sums)) {}

ClassCounts::Counts ClassCounts::total() const {
  Counts all;
  for (const auto& [hits, guesses, labels] : classes_)
    all = {all.hits + hits, all.guesses + guesses, all.labels + labels};
  return all;
}

double ClassCounts::macro_f1(bool over_all) const {
  double sum = 0;
  double count = 0;
  for (const Counts& own : classes_) {
    sum += own.f1();
    count += over_all || own.guesses + own.labels > 0 ? 1 : 0;
  }
  return sum / std::max(1.0, count);
}

double ClassCounts::balanced_accuracy() const {
  double sum = 0;
  double count = 0;
  for (const Counts& own : classes_) {
    sum += own.recall();
    count += own.labels > 0 ? 1 : 0;
  }
  return sum / std::max(1.0, count);
}

double ClassCounts::binary_balanced_accuracy(double samples) const {
  double sum = 0;
  for (const auto& [hits, guesses, labels] : classes_) {
    const std::array yes_and_no{
        hits, guesses, labels, samples - guesses - labels + hits, samples - guesses, samples - labels};
    sum += ClassCounts(yes_and_no).balanced_accuracy();
  }
  return sum / std::max(1.0, static_cast<double>(classes_.size()));
}

Json ClassCounts::figures(const std::vector<std::string>& names) const {
  Json all = Json::array();
  for (const Counts& own : classes_) {
    all.push_back({{"name", names.at(all.size())},
                   {"samples", std::llround(own.labels)},
                   {"precision", own.precision()},
                   {"recall", own.recall()},
                   {"f1", own.f1()}});
  }
  return all;
}

std::vector<int64_t> worst_samples(const at::Tensor& badness) {
  constexpr int64_t kMostMistakes = 24;
  const at::Tensor order = badness.argsort(/*stable=*/true, 0, /*descending=*/true).slice(0, 0, kMostMistakes);
  return whole_numbers(to_doubles(order.masked_select(badness.take(order) > 0)));
}

}  // namespace stoker
