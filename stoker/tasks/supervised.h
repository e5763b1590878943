#pragma once

#include "stoker/tasks/metric.h"
#include "stoker/tasks/task.h"

namespace stoker {

/// A task that is defined by a loss function. A batch's last tensor is the target, and the others are the model's
/// inputs.
struct Supervised {
  using Kind = Task;
  static constexpr auto kName = "supervised";
  static constexpr auto kHelp = "The program's own loss function";

  Criterion loss;  ///< The loss function, which compares the model's first output with the target.
  std::vector<Choice<Metric>> metrics;

  void describe(Fields& fields) { fields.add("metrics", metrics, "The metrics that are reported next to the loss"); }
  std::unique_ptr<Task> build(const Task::Context& context) const;
  std::unique_ptr<Task> build() const { return build({Json::object()}); }
};

}  // namespace stoker
