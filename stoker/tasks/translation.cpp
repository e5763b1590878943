#include "stoker/tasks/translation.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/log.h"
#include "stoker/base/unicode.h"
#include "stoker/generation/translate.h"
#include "stoker/nn/transformer/lm_head.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/prediction.h"
#include "stoker/text/scores.h"

namespace stoker {
namespace {

/// The index of each statistic. Those from `kBleuCounts` on are computed only in evaluations.
constexpr size_t kPlainLoss = 0;
constexpr size_t kHits = 1;
constexpr size_t kWords = 2;
constexpr size_t kBleuCounts = 3;
constexpr size_t kChrfCounts = kBleuCounts + Bleu::kCounts;
constexpr size_t kStatistics = kChrfCounts + Chrf::kCounts;

/// `review` returns the first `kShownTokens` tokens of the first `kExamples` translations.
constexpr int64_t kExamples = 8;
constexpr int64_t kShownTokens = 128;

/// Returns a batch's sources without their end tokens.
std::vector<std::vector<int32_t>> sources_of(const Batch& batch) {
  const auto ids = batch.on_host("source").accessor<int64_t, 2>();
  const auto lengths = batch.on_host("source_lengths").accessor<int64_t, 1>();
  std::vector<std::vector<int32_t>> sources;
  sources.reserve(static_cast<size_t>(batch.size()));
  for (int64_t i = 0; i < batch.size(); ++i) sources.emplace_back(ids[i].data(), ids[i].data() + lengths[i] - 1);
  return sources;
}

std::string_view reference_of(const Batch& batch, int64_t sample) {
  const at::Tensor bytes = batch.on_host("references")[sample];
  const std::string_view padded(static_cast<const char*>(bytes.data_ptr()), static_cast<size_t>(bytes.numel()));
  return padded.substr(0, padded.find('\0'));
}

// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class TranslationTask final : public Task, public TaskEvaluator, public TextPredictor {
 public:
  TranslationTask(TranslationOptions options, PairSchema schema)
      : options_(std::move(options)), schema_(std::move(schema)) {}

  std::vector<double> denominators(const Batch& batch) const override {
    return {batch.on_host("target_lengths").sum().item<double>()};
  }

  Tensors inputs(const Batch& batch) const override {
    return PackedPairs::from(batch, options_.label_smoothing).tensors();
  }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const nn::TokenLoss tokens = nn::TokenLoss::from(outputs);
    return {{tokens.loss}, at::stack({tokens.plain_loss, tokens.correct, batch["words"].sum(0, false, at::kDouble)})};
  }

  /// Translates the batch and counts the BLEU and chrF statistics. `per_sample` is [N, kShownTokens], and holds each
  /// translation's first tokens, padded with end tokens.
  Scores generate(const Model& model, const BlockRunner& runner, const Batch& batch) const override {
    Scores scores;
    if (options_.metrics.empty()) return scores;
    std::vector<double> counts(kStatistics);
    scores.per_sample = at::full({batch.size(), kShownTokens}, schema_.vocabulary->end(), at::kFloat);
    const auto translations =
        translate(model, runner, schema_, sources_of(batch), options_.beam, options_.length_penalty);
    for (int64_t i = 0; const Translation& translation : translations) {
      const std::string text = schema_.vocabulary->decode(translation.tokens);
      const std::string reference = to_nfc(reference_of(batch, i));  // Decoded text is in NFC too.
      auto sum = counts.begin() + kBleuCounts;
      for (const double count : Bleu::count(text, reference, schema_.bleu_tokenizer)) *sum++ += count;
      for (const double count : Chrf::count(text, reference)) *sum++ += count;
      std::copy_n(translation.tokens.begin(), std::min(kShownTokens, std::ssize(translation.tokens)),
                  scores.per_sample[i++].data_ptr<float>());
    }
    scores.statistics = at::tensor(counts, at::kDouble);
    return scores;
  }

  Metrics metrics(const Totals& totals) const override {
    Metrics metrics = {{"loss", totals.loss()},
                       {"perplexity", std::exp(totals.mean_of(totals.statistic(kPlainLoss), 0))},
                       {"accuracy", totals.mean_of(totals.statistic(kHits), 0)}};
    const std::span<const double> statistics = totals.statistics;
    if (statistics.size() == kStatistics) {
      if (reports(TranslationMetric::kBleu)) metrics["bleu"] = Bleu::score(statistics.subspan(kBleuCounts));
      if (reports(TranslationMetric::kChrf)) metrics["chrf"] = Chrf::score(statistics.subspan(kChrfCounts));
    }
    metrics["tokens"] = std::llround(totals.denominators.empty() ? 0 : totals.denominators[0]);
    metrics["words"] = std::llround(totals.statistic(kWords));
    return metrics;
  }

  Totals empty_totals() const override { return {.statistics = std::vector<double>(kStatistics)}; }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    Json examples = Json::array();
    for (int64_t i = 0; i < std::min(kExamples, dataset.size()); ++i) {
      const at::Tensor ids = per_sample[i].to(at::kInt);
      const bool is_whole = ids[-1].item<int32_t>() == schema_.vocabulary->end();
      examples.push_back(dataset.preview(i));
      examples.back()["translation"] =
          schema_.vocabulary->decode({ids.data_ptr<int32_t>(), kShownTokens}) + (is_whole ? "" : " …");
    }
    return {{"examples", examples}};
  }

  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    if (options.top_k > 1) throw InputError("--top-k is for classifiers; a translation has --beam instead");
    std::vector<std::vector<int32_t>> sources;
    for (const Query& query : queries) sources.push_back(schema_.vocabulary->encode(with_plain_spaces(query.text)));
    std::vector<Json> results;
    for (const Translation& translation :
         translate(model, model.local_runner(), schema_, sources, options.beam.value_or(options_.beam),
                   options.length_penalty.value_or(options_.length_penalty))) {
      const std::string& place = queries[results.size()].place;
      if (translation.parts > 1) {
        log::warn("{}: longer than the {} tokens of data.max_length, so it is translated in {} parts", place,
                  schema_.max_length, translation.parts);
      }
      if (translation.ran_on) log::warn("{}: the translation did not end by itself, and was stopped", place);
      results.push_back({{"text", schema_.vocabulary->decode(translation.tokens)}, {"score", translation.score}});
    }
    return results;
  }

 private:
  bool reports(TranslationMetric metric) const { return std::ranges::count(options_.metrics, metric) > 0; }

  TranslationOptions options_;
  PairSchema schema_;
};

}  // namespace

void TranslationOptions::describe(Fields& fields) {
  fields
      .add("label_smoothing", label_smoothing,
           "The fraction of each target token's probability that is spread evenly over the vocabulary. 0 turns "
           "smoothing off")
      .at_least(0)
      .below(1);
  fields.add(
      "metrics", metrics,
      "The metrics that score an evaluation's translations. With [], evaluations do not translate, and are faster");
  fields.add("beam", beam, "The beam width in evaluations, and the default for stoker predict. 1 is greedy search")
      .at_least(1)
      .at_most(BeamSearchOptions::kWidestBeam);
  fields
      .add("length_penalty", length_penalty,
           "Beam search divides a translation's log-probability by its length to this power. 0 turns this off")
      .at_least(0)
      .at_most(10);
}

std::unique_ptr<Task> TranslationOptions::build(const Task::Context& context) const {
  return std::make_unique<TranslationTask>(*this, PairSchema::from(context.schema));
}

}  // namespace stoker
