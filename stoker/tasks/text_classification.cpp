#include "stoker/tasks/encoder_queries.h"
#include "stoker/tasks/objective_task.h"
#include "stoker/tasks/text_tasks.h"

namespace stoker {
namespace {

/// Classification or regression of texts. Its statistics are the number of tokens, followed by those of the objective.
// NOLINTNEXTLINE(misc-multiple-inheritance): TextPredictor has no state.
class TextTask final : public ObjectiveTask, public TextPredictor {
 public:
  TextTask(TextSchema text, std::unique_ptr<Objective> objective)
      : ObjectiveTask(std::move(objective)), text_(std::move(text)) {}

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    Scores scores = ObjectiveTask::score(outputs, batch);
    scores.statistics =
        at::cat({batch["lengths"].sum(0, /*keepdim=*/true, scores.statistics.scalar_type()), scores.statistics});
    return scores;
  }

  Metrics metrics(const Totals& totals) const override {
    Totals rest = totals;
    if (!rest.statistics.empty()) rest.statistics.erase(rest.statistics.begin());
    Metrics metrics = ObjectiveTask::metrics(rest);
    metrics["tokens"] = std::llround(totals.statistic(0));
    return metrics;
  }

  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    options.refuse_beam();
    if (queries.empty()) return objective().predictions(at::empty({0, std::ssize(text_.classes)}), options);
    return objective().predictions(run_encoder(model, encode_queries(queries, text_, text_.segments), options),
                                   options);
  }

 private:
  TextSchema text_;
};

}  // namespace

std::unique_ptr<Task> TextClassificationOptions::build(const Task::Context& context) const {
  TextSchema text = TextSchema::from(context.schema);
  if (text.is_for_pretraining())
    throw OptionError("", "needs labels, from text_table; masked text is for bert_pretraining");
  expect_target(context.schema, target(), "text_table");
  return std::make_unique<TextTask>(std::move(text), multi_label ? make_multi_label_objective(*this, context.schema)
                                                                 : make_class_objective(*this, context.schema));
}

std::unique_ptr<Task> TextRegressionOptions::build(const Task::Context& context) {
  TextSchema text = TextSchema::from(context.schema);
  return std::make_unique<TextTask>(std::move(text), make_regression_objective(context.schema));
}

}  // namespace stoker
