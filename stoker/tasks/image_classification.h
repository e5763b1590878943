#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/tasks/task.h"

namespace stoker {

enum class ClassMetric : uint8_t { kAccuracy, kTop5Accuracy };

inline std::vector<std::string> names_of(ClassMetric /*unused*/) { return {"accuracy", "top5_accuracy"}; }

struct ImageClassificationOptions {
  using Kind = Task;
  static constexpr auto kName = "image_classification";
  static constexpr auto kHelp = "One label for each image, learned by cross-entropy";

  double label_smoothing = 0;
  std::vector<ClassMetric> metrics{ClassMetric::kAccuracy, ClassMetric::kTop5Accuracy};

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
