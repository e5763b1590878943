#pragma once

#include <span>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

/// Three counts for each class, from which its precision, recall and F1 follow. A ratio with a denominator of 0 is 0.
class ClassCounts {
 public:
  struct Counts {
    double hits = 0;
    double guesses = 0;
    double labels = 0;

    double precision() const { return hits / std::max(1.0, guesses); }
    double recall() const { return hits / std::max(1.0, labels); }
    double f1() const { return 2 * hits / std::max(1.0, guesses + labels); }
  };

  /// Returns the counts as a vector [classes × 3], for boolean matrices [N, classes] of guesses and labels.
  static at::Tensor sums(const at::Tensor& is_guess, const at::Tensor& is_label);
  /// Reads the totals of `sums`.
  explicit ClassCounts(std::span<const double> sums);
  explicit ClassCounts(const at::Tensor& sums);

  /// Returns the counts of all classes together, whose F1 is the micro-averaged one.
  Counts total() const;
  /// As in scikit-learn, this is the mean over the classes that occur as a label or as a guess, or with `over_all`,
  /// over every class.
  double macro_f1(bool over_all = false) const;
  /// Returns the mean recall of the classes that occur as a label.
  double balanced_accuracy() const;
  /// For `samples` with any number of classes each, returns the mean over the classes of each one's balanced accuracy
  /// as a question with the answers yes and no.
  double binary_balanced_accuracy(double samples) const;
  /// Returns each class's `name`, `samples`, `precision`, `recall` and `f1`.
  Json figures(const std::vector<std::string>& names) const;

 private:
  std::vector<Counts> classes_;
};

/// Returns the indices of the samples with the highest `badness` [N] above 0, worst first, as many as a report shows.
std::vector<int64_t> worst_samples(const at::Tensor& badness);

}  // namespace stoker
