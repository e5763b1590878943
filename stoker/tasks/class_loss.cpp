#include "stoker/tasks/class_loss.h"

#include <numeric>

#include "stoker/kernels/ops.h"

namespace stoker {
namespace {

constexpr auto kBalanced = "balanced";

std::vector<double> balancing(const Json& schema) {
  std::vector<double> counts = schema.value("class_counts", std::vector<double>());
  if (counts.empty())
    throw OptionError("class_weights", "cannot be balanced, as the data counts no classes; list them");
  if (target_of(schema) == Target::kClasses) {
    for (double& count : counts)
      count = count == 0 ? 1 : std::max(1.0, schema.at("samples").get<double>() - count) / count;
    return counts;
  }
  const double mean = std::reduce(counts.begin(), counts.end()) / static_cast<double>(counts.size());
  for (double& count : counts) count = count == 0 ? 1 : mean / count;
  return counts;
}

}  // namespace

void Codec<ClassWeights>::read(const Source& source, const Registry& registry, ClassWeights& target) {
  target = {};
  if (source.value.text == kBalanced) return;
  if (source.value.items.empty()) detail::fail_expected(source, expected());
  Codec<std::vector<double>>::read(source, registry, target.values);
}

Value Codec<ClassWeights>::write(const ClassWeights& weights, Selection selection) {
  return weights.values.empty() ? Value::scalar(kBalanced)
                                : Codec<std::vector<double>>::write(weights.values, selection);
}

void ClassLossOptions::describe(Fields& fields) {
  fields
      .add("label_smoothing", label_smoothing,
           "The fraction of each label's probability that is spread evenly over all classes. 0 turns smoothing off")
      .at_least(0)
      .below(1);
  fields
      .add("class_weights", class_weights,
           "The weight of each class in the loss. balanced weights each class by the inverse of its frequency, and "
           "none weights all classes equally")
      .or_word("none")
      .at_least(0);
}

void ClassifierOptions::describe(Fields& fields) {
  ClassLossOptions::describe(fields);
  fields.add("multi_label", multi_label,
             "Whether a sample may have any number of classes. The loss is then binary cross-entropy");
  fields.add("threshold", threshold, "With multi_label, the probability from which a class is predicted")
      .above(0)
      .below(1);
}

at::Tensor class_weights_for(const ClassLossOptions& options, const Json& schema) {
  if (!options.class_weights) return {};
  const std::vector<double> weights =
      options.class_weights->values.empty() ? balancing(schema) : options.class_weights->values;
  if (const Json& classes = schema.at("classes"); weights.size() != classes.size()) {
    throw OptionError("class_weights", "must have a number for each of the {} classes, in the order {:.200}; got {}",
                      classes.size(), dump(classes), weights.size());
  }
  if (std::ranges::max(weights) == 0) throw OptionError("class_weights", "must have a weight above 0");
  return at::tensor(weights, at::kDouble);
}

ClassLoss::ClassLoss(const ClassLossOptions& options, const Json& schema)
    : smoothing_(options.label_smoothing), weights_(class_weights_for(options, schema)) {}

at::Tensor ClassLoss::sum(const at::Tensor& logits, const at::Tensor& labels) const {
  if (labels.is_floating_point() || weights_.defined())
    return kernels::weighted_cross_entropy(logits, labels, smoothing_, weights_);
  return kernels::cross_entropy(logits, labels, smoothing_).loss_sum;
}

double ClassLoss::denominator(const at::Tensor& labels) const {
  if (labels.is_floating_point())
    return (weights_.defined() ? labels * weights_ : labels).sum(at::kDouble).item<double>();
  const at::Tensor counts = labels.ne(kernels::kNoLabel);
  return (weights_.defined() ? weights_.take(labels.clamp_min(0)) * counts : counts).sum().item<double>();
}

}  // namespace stoker
