#include "stoker/base/log.h"
#include "stoker/data/text/text_schema.h"
#include "stoker/data/text/token_batch.h"
#include "stoker/tasks/classification.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/text_tasks.h"

namespace stoker {
namespace {

/// The text classification task. Its statistics are the number of tokens, followed by three counts for each class:
/// correct predictions, all predictions, and labels.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class TextClassification final : public Task, public TaskEvaluator, public TextPredictor {
 public:
  TextClassification(TextSchema text, ClassLoss loss) : text_(std::move(text)), loss_(std::move(loss)) {}

  std::vector<double> denominators(const Batch& batch) const override { return {loss_.denominator(batch["labels"])}; }

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor& labels = batch["labels"];
    const at::Tensor all = at::arange(std::ssize(text_.classes), labels.options());
    const at::Tensor is_guess = outputs.at(0).detach().argmax(1, /*keepdim=*/true) == all;
    const at::Tensor is_label = labels.unsqueeze(1) == all;
    const at::Tensor counts = at::stack({is_guess & is_label, is_guess, is_label}, 2).sum(0);
    return {{loss_.sum(outputs.at(0), labels)}, at::cat({batch["lengths"].sum(0, /*keepdim=*/true), counts.flatten()})};
  }

  /// As in scikit-learn, macro-F1 is the mean over the classes that occur as a label or as a prediction.
  Metrics metrics(const Totals& totals) const override {
    double hits = 0;
    double f1_sum = 0;
    double occurring = 0;
    for (size_t i = 1; i < totals.statistics.size(); i += 3) {
      hits += totals.statistic(i);
      const double mentions = totals.statistic(i + 1) + totals.statistic(i + 2);
      if (mentions == 0) continue;
      f1_sum += 2 * totals.statistic(i) / mentions;
      ++occurring;
    }
    return {{"loss", totals.loss()},
            {"accuracy", hits / std::max(1.0, static_cast<double>(totals.samples))},
            {"correct", std::llround(hits)},
            {"macro_f1", f1_sum / std::max(1.0, occurring)},
            {"tokens", std::llround(totals.statistic(0))}};
  }

  at::Tensor eval_step(const Tensors& outputs, const Batch& batch) const override {
    return classification::per_sample(outputs.at(0), batch["labels"]);
  }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    return classification::review(per_sample, text_.classes, dataset);
  }

  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    if (queries.empty()) return classification::predictions(at::empty({0, 0}), text_.classes, options);
    std::vector<TokenSample> samples;
    samples.reserve(queries.size());
    for (const Query& query : queries) samples.push_back(encode(query));
    const Batch batch = collate(samples).to(at::device(options.device));
    return classification::predictions(model.forward(inputs(batch)).at(0), text_.classes, options);
  }

 private:
  TokenSample encode(const Query& query) const {
    const std::string_view line = query.text;
    const size_t tab = text_.segments == 2 ? line.find('\t') : std::string_view::npos;
    if (text_.segments == 2 && tab == std::string_view::npos && !line.empty())
      throw InputError("{}: the model takes two texts; put a tab between them", query.place);
    std::vector<std::vector<int32_t>> texts{text_.encode(line.substr(0, tab))};
    if (text_.segments == 2) texts.push_back(text_.encode(line.substr(tab + 1)));
    TokenSample sample = TokenSample::of(texts, *text_.tokenizer, text_.max_length);
    if (sample.is_cut) log::warn("{}: cut to {} tokens, as in training", query.place, text_.max_length);
    return sample;
  }

  TextSchema text_;
  ClassLoss loss_;
};

}  // namespace

std::unique_ptr<Task> TextClassificationOptions::build(const Task::Context& context) const {
  TextSchema text = TextSchema::from(context.schema);
  if (text.classes.empty()) throw OptionError("", "needs labels, from text_table; masked text is for bert_pretraining");
  return std::make_unique<TextClassification>(std::move(text), ClassLoss(*this, context.schema));
}

}  // namespace stoker
