#pragma once

#include <string>
#include <vector>

#include "stoker/data/dataset.h"

/// What the tasks that give each sample one class share.
namespace stoker::classes {

/// For `Scores::findings`: a row of label, guess and the guess's probability for each sample.
at::Tensor findings(const at::Tensor& logits, const at::Tensor& labels);

/// For `Task::review`: the confusion matrix, and the wrong guesses that the model was surest of.
Json review(const at::Tensor& findings, const std::vector<std::string>& names, const Dataset& dataset);

/// For `Task::predict`.
std::vector<Json> predictions(const at::Tensor& logits, const std::vector<std::string>& names, int64_t top_k);

}  // namespace stoker::classes
