#pragma once

#include "stoker/config/options.h"
#include "stoker/tasks/task.h"

namespace stoker {

enum class TranslationMetric : uint8_t { kBleu, kChrf };
inline std::vector<std::string> names_of(TranslationMetric /*unused*/) { return {"bleu", "chrf"}; }

struct TranslationOptions {
  using Kind = Task;
  static constexpr auto kName = "translation";
  static constexpr auto kHelp = "Translate a sentence token by token, trained with cross-entropy";

  double label_smoothing = 0;
  std::vector<TranslationMetric> metrics{TranslationMetric::kBleu, TranslationMetric::kChrf};
  int64_t beam = 4;
  double length_penalty = 1;

  void describe(Fields& fields);
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
