#pragma once

#include <string>
#include <vector>

#include "stoker/tasks/task.h"

/// What the tasks that give each sample one class share.
namespace stoker::classes {

/// For `Scores::findings`: a row of label, guess and the guess's probability for each sample.
at::Tensor findings(const at::Tensor& logits, const at::Tensor& labels);

/// For `Task::review`: the confusion matrix, and the wrong guesses that the model was surest of.
Json review(const at::Tensor& findings, const std::vector<std::string>& names, const Dataset& dataset);

/// From a review: each class's `name`, `samples`, `precision`, `recall` and `f1`. What has nothing to divide by is 0.
Json figures(const Json& review);

/// For `Task::predict`.
std::vector<Json> predictions(const at::Tensor& logits, const std::vector<std::string>& names,
                              const Task::Asking& asking);

}  // namespace stoker::classes
