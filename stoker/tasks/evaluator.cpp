#include "stoker/tasks/evaluator.h"

namespace stoker {

const TaskEvaluator& TaskEvaluator::of(const Task& task) {
  static const TaskEvaluator kNone;
  const auto* own = dynamic_cast<const TaskEvaluator*>(&task);
  return own != nullptr ? *own : kNone;
}

std::vector<std::string> evaluation_metric_names(const Task& task) {
  const Metrics empty = task.metrics(TaskEvaluator::of(task).empty_totals());
  std::vector<std::string> names;
  for (const auto& [name, value] : empty.items()) names.push_back(name);
  return names;
}

}  // namespace stoker
