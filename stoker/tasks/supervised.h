#pragma once

#include "stoker/tasks/metric.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// A task from a loss function. A batch's last tensor is the target, and the model gets the others.
struct Supervised {
  using Kind = Task;
  static constexpr auto kName = "supervised";
  static constexpr auto kHelp = "The program's own loss function";

  Criterion loss;  ///< Of the model's first output.
  std::vector<Choice<Metric>> metrics;

  void describe(Fields& fields) { fields.add("metrics", metrics, "Reported beside the loss"); }
  std::unique_ptr<Task> build(const Task::Context& context) const;
  std::unique_ptr<Task> build() const { return build({Json::object()}); }
};

}  // namespace stoker
