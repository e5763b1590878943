#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/data/splits.h"

/// Decides which samples each split gets. The run's seed has no effect, so different runs are compared on the same
/// samples.
namespace stoker {

/// The class of each sample in one part of a set. Both members are empty if the samples have no classes.
struct Labels {
  std::vector<std::string> classes;
  std::vector<int64_t> of_samples;
};

/// A selection of the samples of one part. It is stored as a list of indices, or as a range so that a large corpus
/// needs no memory.
class Subset {
 public:
  Subset() = default;
  explicit Subset(std::vector<int64_t> indices);
  /// Selects the samples in `range`. With `scattered_over`, `range` instead selects positions in a fixed random
  /// permutation of that many samples.
  explicit Subset(Range range, std::optional<int64_t> scattered_over = std::nullopt)
      : range_(range), scattered_over_(scattered_over) {}

  int64_t size() const { return range_.size(); }
  /// Returns the index, within the part, of the sample at `position` in this subset.
  int64_t operator[](int64_t position) const;
  std::vector<int64_t> indices() const;
  /// Returns the first `count` samples, or all of them if there are fewer.
  Subset first(int64_t count) const;

 private:
  std::shared_ptr<const std::vector<int64_t>> indices_;
  Range range_;
  std::optional<int64_t> scattered_over_;
};

/// Reorders `indices` so that every prefix has about the same class proportions as the whole list.
std::vector<int64_t> interleave_classes(const std::vector<int64_t>& indices, const Labels& labels);

/// The data that a run's evaluations use.
enum class EvalSource : uint8_t { kNone, kValidation, kHoldout, kTest };

inline std::vector<std::string> names_of(EvalSource /*unused*/) { return {"none", "validation", "holdout", "test"}; }

/// Returns a phrase for the log, such as "the validation split".
inline std::string_view describe(EvalSource source) {
  return std::array{"no split", "the validation split", "a holdout of the training data", "the test split"}.at(
      static_cast<size_t>(source));
}

/// Returns the evaluation source that a schema records. A custom data type may record none, and is then assumed to have
/// validation data.
EvalSource eval_source_of(const Json& schema);

/// Thrown when a test set has no labels, as is usual in competitions. This is reported as an error only if the user
/// asks for a score on that set.
class Unlabelled : public InputError {
 public:
  using InputError::InputError;
};

/// Applies `SplitOptions` to a data set, in the same way for every kind of data.
class SplitPlan {
 public:
  /// The parts that a data set has in addition to its training part.
  struct Parts {
    bool has_validation = false;
    /// Reads the test part, and may throw `Unlabelled`. It is called only if evaluations could use that part. It is
    /// empty if the set has no test part.
    std::function<void()> read_test;
    /// Whether to hold out training samples when there is nothing else to evaluate on.
    bool always_evaluates = false;
  };

  /// Returns the default fraction of `samples` to hold out: a tenth, but at least one sample and at most 10,000.
  static double usual_holdout(int64_t samples);

  SplitPlan(const SplitOptions& options, const DataSource::Context& context, int64_t train_size, const Parts& parts);

  EvalSource eval_source() const { return source_; }
  /// Returns the fraction of the training part that is held out, if any.
  std::optional<double> holdout() const { return holdout_; }
  /// Returns the samples of the training part that are trained on and those that are held out, before any limit is
  /// applied. The holdout is stratified: each class contributes its fraction, and at least one sample, but never its
  /// last one.
  std::pair<Subset, Subset> divide(const Labels& labels) const;
  /// Applies the limit of `split` to `subset`. Each class keeps its proportion, and at least one sample if the limit
  /// allows. The order of the samples is preserved.
  Subset limit(Split split, const Subset& subset, const Labels& labels) const;
  /// Returns the schema entries `evaluation` and `holdout`, from which a resumed run rebuilds the same plan.
  Json schema() const;

 private:
  SplitOptions::Limit limits_;
  bool is_format_1_;
  int64_t train_size_;
  std::optional<double> holdout_;
  EvalSource source_ = EvalSource::kNone;
};

/// Copies what the checkpoint's schema says about the training samples into `schema`, since the weights depend on it.
void keep_saved_summary(Json& schema, const DataSource::Context& context);

/// Returns the number of samples of each class.
std::vector<int64_t> count_classes(const Subset& subset, const Labels& labels);

}  // namespace stoker
