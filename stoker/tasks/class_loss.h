#pragma once

#include <ATen/ATen.h>

#include "stoker/base/options.h"

namespace stoker {

/// A weight for each class. With none it is `balanced`: samples ÷ (classes × the class's samples).
struct ClassWeights {
  std::vector<double> values;
};

template <>
struct Codec<ClassWeights> {
  static std::string expected() { return "balanced, or a list with a number for each class"; }
  static void read(const Source& source, const Registry& registry, ClassWeights& target);
  static Value write(const ClassWeights& weights, Selection selection);
};

struct ClassLossOptions {
  double label_smoothing = 0;
  std::optional<ClassWeights> class_weights;

  void describe(Fields& fields);
};

/// Cross-entropy for labels that are numbers of classes, or rows of their shares. Its mean is over the labels' weights.
class ClassLoss {
 public:
  /// `schema` has `classes`, and for balanced weights, `class_counts`.
  ClassLoss(const ClassLossOptions& options, const Json& schema);

  at::Tensor sum(const at::Tensor& logits, const at::Tensor& labels) const;
  double denominator(const at::Tensor& labels) const;

 private:
  double smoothing_;
  at::Tensor weights_;  // Undefined if all are 1.
};

}  // namespace stoker
