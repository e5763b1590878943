#pragma once

#include <ATen/ATen.h>

#include "stoker/config/options.h"
#include "stoker/data/target.h"

namespace stoker {

/// The weight of each class in the loss. Empty `values` mean `balanced`, where a class's weight is samples ÷ (classes ×
/// the samples of that class).
struct ClassWeights {
  std::vector<double> values;
};

template <>
struct Codec<ClassWeights> {
  static std::string expected() { return "balanced, or a list with a number for each class"; }
  static void read(const Source& source, const Registry& registry, ClassWeights& target);
  static Value write(const ClassWeights& weights, Selection selection);
};

/// The loss options that the classification tasks share.
struct ClassLossOptions {
  double label_smoothing = 0;
  std::optional<ClassWeights> class_weights;

  void describe(Fields& fields);
};

/// The options of the tasks that classify whole images or texts.
struct ClassifierOptions : ClassLossOptions {
  bool multi_label = false;
  double threshold = 0.5;

  void describe(Fields& fields);
  Target target() const { return multi_label ? Target::kClasses : Target::kClass; }
};

/// Returns the weight of each class, float64 [classes], or an undefined tensor if there are no `class_weights`. With
/// several labels a sample, it is the weight of the samples that have the class, and `balanced` makes them count as
/// much as those that lack it.
at::Tensor class_weights_for(const ClassLossOptions& options, const Json& schema);

/// Cross-entropy with optional label smoothing and class weights. Labels are class indices [N], or class probabilities
/// [N, classes]. The mean loss is `sum` divided by `denominator`.
class ClassLoss {
 public:
  /// `schema` must have `classes`, and also `class_counts` if the weights are `balanced`.
  ClassLoss(const ClassLossOptions& options, const Json& schema);

  /// Returns the scalar loss for `logits` [N, classes], summed over the samples.
  at::Tensor sum(const at::Tensor& logits, const at::Tensor& labels) const;
  /// Returns the sum of the labels' class weights. Without class weights, that is the number of labelled samples.
  double denominator(const at::Tensor& labels) const;

 private:
  double smoothing_;
  at::Tensor weights_;  // Undefined if every class has the weight 1.
};

}  // namespace stoker
