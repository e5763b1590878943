#pragma once

#include <ATen/ATen.h>

#include "stoker/config/options.h"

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
