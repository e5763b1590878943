#pragma once

#include <string>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/tasks/prediction.h"

/// Functions shared by the tasks that assign one class to each sample.
namespace stoker::classification {

/// Returns [N, 3] with the label, the predicted class and its probability, for `logits` [N, classes].
at::Tensor per_sample(const at::Tensor& logits, const at::Tensor& labels);

/// Returns the result of `TaskEvaluator::review` for a classifier: the confusion matrix, and the wrong predictions in
/// which the model was most confident. `per_sample` is [samples, 3], from the function of that name.
Json review(const at::Tensor& per_sample, const std::vector<std::string>& names, const Dataset& dataset);

/// Returns each class's `name`, `samples`, `precision`, `recall` and `f1`, computed from the result of `review`. A
/// ratio with a denominator of 0 is 0.
Json figures(const Json& review);

/// Turns `logits` [N, classes] into the answers of `stoker predict`.
std::vector<Json> predictions(const at::Tensor& logits, const std::vector<std::string>& names,
                              const PredictOptions& options);

}  // namespace stoker::classification
