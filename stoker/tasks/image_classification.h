#pragma once

#include "stoker/tasks/class_loss.h"
#include "stoker/tasks/metric.h"
#include "stoker/tasks/task.h"

namespace stoker {

struct ImageClassificationOptions : ClassLossOptions {
  using Kind = Task;
  static constexpr auto kName = "image_classification";
  static constexpr auto kHelp = "Predict one class for each image, trained with cross-entropy";

  std::vector<Choice<Metric>> metrics{Accuracy(), Top5Accuracy()};

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
