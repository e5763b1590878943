#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/range.h"
#include "stoker/data/splits.h"

/// Which samples each split gets. No seed plays a part, so that runs are compared on the same ones.
namespace stoker {

/// The class of each sample in one part of a set. Both members are empty if the samples have no classes.
struct Labels {
  std::vector<std::string> classes;
  std::vector<int64_t> of_samples;
};

/// Some samples of one part, as a list of their indices or, so that a large corpus costs no memory, as a range.
class Subset {
 public:
  Subset() = default;
  explicit Subset(std::vector<int64_t> indices);
  /// With `scattered_over`, `range` counts through that many samples in a fixed random order.
  explicit Subset(Range range, std::optional<int64_t> scattered_over = std::nullopt)
      : range_(range), scattered_over_(scattered_over) {}

  int64_t size() const { return range_.size(); }
  int64_t operator[](int64_t position) const;
  std::vector<int64_t> indices() const;
  /// The first `count` samples, or all if there are fewer.
  Subset first(int64_t count) const;

 private:
  std::shared_ptr<const std::vector<int64_t>> indices_;
  Range range_;
  std::optional<int64_t> scattered_over_;
};

/// Orders samples so that any first part of them has the classes in the shares that all have.
std::vector<int64_t> interleave_classes(const std::vector<int64_t>& indices, const Labels& labels);

/// What a run's evaluations are made on.
enum class EvalSource : uint8_t { kNone, kValidation, kHoldout, kTest };

inline std::vector<std::string> names_of(EvalSource /*unused*/) { return {"none", "validation", "holdout", "test"}; }

/// "the validation split", for the log.
inline std::string_view describe(EvalSource source) {
  return std::array{"no split", "the validation split", "a holdout of the training data", "the test split"}.at(
      static_cast<size_t>(source));
}

/// The source that a schema records. A user's own data type may record none, and is taken to have validation data.
EvalSource eval_source_of(const Json& schema);

/// A test set has no labels, as a competition's does not. That is an error only if someone asks for its score.
class Unlabelled : public InputError {
 public:
  using InputError::InputError;
};

/// Applies `SplitOptions` to a set, in the same way for every kind of data.
class SplitPlan {
 public:
  /// What a set has besides its training part.
  struct Parts {
    bool has_validation = false;
    /// Reads the test part, and may throw `Unlabelled`. It is called only if evaluations could use that part, and is
    /// empty if there is none.
    std::function<void()> read_test;
    bool always_evaluates = false;  ///< Whether to hold samples out rather than go without evaluations.
  };

  /// The usual share to hold out of that many samples: a tenth, but at least one sample and at most 10,000.
  static double usual_holdout(int64_t samples);

  SplitPlan(const SplitOptions& options, const DataSource::Context& context, int64_t train_size, const Parts& parts);

  EvalSource eval_source() const { return source_; }
  /// The share of the training part that is not trained on.
  std::optional<double> holdout() const { return holdout_; }
  /// Returns the samples of the training part that are trained on, and those that are held out, before any limit. Each
  /// class gives its share to the holdout, and at least one sample, but never its last.
  std::pair<Subset, Subset> divide(const Labels& labels) const;
  /// Applies a split's limit. Each class keeps its share, and at least one sample if there is room. The order stays.
  Subset limit(Split split, const Subset& subset, const Labels& labels) const;
  /// The entries `evaluation` and `holdout` for the schema, from which a resumed run makes the same plan.
  Json schema() const;

 private:
  SplitOptions::Limit limits_;
  bool is_format_1_;
  int64_t train_size_;
  std::optional<double> holdout_;
  EvalSource source_ = EvalSource::kNone;
};

/// Returns the number of samples of each class.
std::vector<int64_t> count_classes(const Subset& subset, const Labels& labels);

}  // namespace stoker
