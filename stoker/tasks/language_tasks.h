#pragma once

#include "stoker/config/options.h"
#include "stoker/tasks/task.h"

namespace stoker {

struct LanguageModelingOptions {
  using Kind = Task;
  static constexpr auto kName = "language_modeling";
  static constexpr auto kHelp = "Predict each next token of a text, or of the answers in a conversation";

  int64_t examples = 3;

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

struct PreferenceOptions {
  using Kind = Task;
  static constexpr auto kName = "preference";
  static constexpr auto kHelp =
      "Make chosen answers more probable than rejected ones, by direct preference optimization (DPO). It needs lora";

  double beta = 0.1;
  int64_t examples = 3;

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
