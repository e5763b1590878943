#include <cmath>

#include "stoker/data/text/sequence_batch.h"
#include "stoker/nn/transformer/lm_head.h"
#include "stoker/tasks/language_tasks.h"
#include "stoker/tasks/text_generation.h"

namespace stoker {
namespace {

// NOLINTNEXTLINE(misc-multiple-inheritance): Task has no state.
class LanguageModeling final : public Task, public TextGeneration {
 public:
  using TextGeneration::TextGeneration;

  std::vector<double> denominators(const Batch& batch) const override {
    return {batch.on_host("tokens").ge(token::kIsScored).sum().item<double>()};
  }

  Tensors inputs(const Batch& batch) const override { return PackedSequences::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const nn::TokenLoss tokens = nn::TokenLoss::from(outputs);
    return {{tokens.loss}, at::stack({tokens.correct, (batch["lengths"] - 1).sum(0, false, at::kDouble)})};
  }

  Metrics metrics(const Totals& totals) const override {
    return {{"loss", totals.loss()},
            {"perplexity", std::exp(totals.loss())},
            {"accuracy", totals.mean_of(totals.statistic(0), 0)},
            {"tokens", std::llround(totals.denominators.empty() ? 0 : totals.denominators[0])},
            {"input_tokens", std::llround(totals.statistic(1))}};
  }
};

}  // namespace

void LanguageModelingOptions::describe(Fields& fields) { TextGeneration::describe_examples(fields, examples); }

std::unique_ptr<Task> LanguageModelingOptions::build(const Task::Context& context) const {
  LanguageSchema schema = LanguageSchema::from(context.schema);
  if (schema.samples == LanguageSchema::Samples::kPreferences)
    throw OptionError(
        "", "would learn the rejected answers too; use the task preference, or chat data with data.completion=chosen");
  return std::make_unique<LanguageModeling>(std::move(schema), examples);
}

}  // namespace stoker
