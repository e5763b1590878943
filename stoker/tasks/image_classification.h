#pragma once

#include "stoker/tasks/class_loss.h"
#include "stoker/tasks/metric.h"
#include "stoker/tasks/task.h"

namespace stoker {

struct ImageClassificationOptions : ClassifierOptions {
  using Kind = Task;
  static constexpr auto kName = "image_classification";
  static constexpr auto kHelp = "Predict one class for each image, or with multi_label any number of classes";

  std::vector<Choice<Metric>> metrics{Accuracy(), Top5Accuracy()};

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

struct ImageRegressionOptions {
  using Kind = Task;
  static constexpr auto kName = "image_regression";
  static constexpr auto kHelp = "Predict one or more numbers for each image, trained with the mean squared error";

  void describe(Fields& /*fields*/) {}
  static Target target() { return Target::kNumbers; }
  static std::unique_ptr<Task> build(const Task::Context& context);
};

}  // namespace stoker
