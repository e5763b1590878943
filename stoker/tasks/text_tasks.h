#pragma once

#include "stoker/tasks/class_loss.h"
#include "stoker/tasks/task.h"

namespace stoker {

struct BertPretrainingOptions {
  using Kind = Task;
  static constexpr auto kName = "bert_pretraining";
  static constexpr auto kHelp = "Predict masked tokens, and whether the second text follows the first";

  void describe(Fields& /*fields*/) {}
  static std::unique_ptr<Task> build(const Task::Context& context);
};

struct TextClassificationOptions : ClassLossOptions {
  using Kind = Task;
  static constexpr auto kName = "text_classification";
  static constexpr auto kHelp = "Predict one class for each text or pair of texts, trained with cross-entropy";

  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
