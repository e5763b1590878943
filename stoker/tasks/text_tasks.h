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

struct TextClassificationOptions : ClassifierOptions {
  using Kind = Task;
  static constexpr auto kName = "text_classification";
  static constexpr auto kHelp =
      "Predict one class for each text or pair of texts, or with multi_label any number of classes";

  std::unique_ptr<Task> build(const Task::Context& context) const;
};

struct TextRegressionOptions {
  using Kind = Task;
  static constexpr auto kName = "text_regression";
  static constexpr auto kHelp =
      "Predict one or more numbers for each text or pair of texts, trained with the mean squared error";

  void describe(Fields& /*fields*/) {}
  static Target target() { return Target::kNumbers; }
  static std::unique_ptr<Task> build(const Task::Context& context);
};

struct TokenClassificationOptions : ClassLossOptions {
  using Kind = Task;
  static constexpr auto kName = "token_classification";
  static constexpr auto kHelp =
      "Predict a tag for each word, such as B-person, and score the entities that the tags mark";

  static Target target() { return Target::kTags; }
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

struct TextEmbeddingOptions {
  using Kind = Task;
  static constexpr auto kName = "text_embedding";
  static constexpr auto kHelp =
      "Learn vectors that put each text nearer to its match than to the other texts of the whole batch";

  double scale = 20;

  void describe(Fields& fields) {
    fields
        .add("scale", scale,
             "The factor on the cosine similarities before the softmax, which is the inverse of a temperature")
        .above(0);
  }
  static Target target() { return Target::kEmbedding; }
  std::unique_ptr<Task> build(const Task::Context& context) const;
};

}  // namespace stoker
