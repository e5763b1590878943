#include <algorithm>

#include "stoker/formats/tables/lists.h"
#include "stoker/kernels/ops.h"
#include "stoker/tasks/class_counts.h"
#include "stoker/tasks/encoder_queries.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/objective.h"
#include "stoker/tasks/text_tasks.h"
#include "stoker/text/entities.h"

namespace stoker {
namespace {

/// A query's words, with their places in its text. A query that is a list of words gets a space between them.
struct QueryWords {
  std::string text;
  std::vector<Range> places;
  std::vector<std::string> words;

  explicit QueryWords(std::string_view query) : text(query) {
    const auto listed = query.starts_with("[\"") || query.starts_with("['") ? parse_list(query) : std::nullopt;
    if (!listed) {
      places = find_words(text);
      for (const Range place : places) words.push_back(part(place));
      return;
    }
    words = *listed;
    text.clear();
    for (const std::string& word : words) {
      places.push_back(Range{0, std::ssize(word)}.shifted(std::ssize(text)));
      text += word + ' ';
    }
  }

  std::string part(Range bytes) const {
    return text.substr(static_cast<size_t>(bytes.begin), static_cast<size_t>(bytes.size()));
  }
  int64_t characters_before(int64_t byte) const {
    return std::count_if(text.begin(), text.begin() + byte, [](unsigned char c) { return (c & 0xc0) != 0x80; });
  }
};

/// The model gives the logits of each word's first token. The statistics are the numbers of tokens, of words, and of
/// words with the right tag. After an evaluation, the `ClassCounts` of the entities' types follow.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class TokenClassification final : public Task, public TaskEvaluator, public TextPredictor {
 public:
  TokenClassification(TextSchema text, ClassLoss loss) : text_(std::move(text)), loss_(std::move(loss)) {
    for (const std::string& name : text_.classes) {
      const Tag& tag = tags_.emplace_back(Tag::parse(name));
      if (tag.place != 'O' && std::ranges::count(types_, tag.type) == 0) types_.push_back(tag.type);
    }
  }

  std::vector<double> denominators(const Batch& batch) const override {
    return {loss_.denominator(tags_of_words(batch))};
  }

  Tensors inputs(const Batch& batch) const override { return PackedTokens::from(batch).tensors(); }

  Scores score(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor labels = upload(tags_of_words(batch), outputs.at(0).device());
    const at::Tensor logits = outputs.at(0).slice(0, 0, labels.numel());
    const at::Tensor hits = logits.detach().argmax(1).eq(labels).sum(0);
    return {{loss_.sum(logits, labels)},
            at::stack({batch["lengths"].sum(0), at::full_like(hits, labels.numel()), hits})};
  }

  Metrics metrics(const Totals& totals) const override {
    Metrics metrics = {{"loss", totals.loss()}};
    if (totals.statistics.size() > kOwnStatistics) {
      const ClassCounts counts(std::span(totals.statistics).subspan(kOwnStatistics));
      metrics.update({{"f1", counts.total().f1()},
                      {"precision", counts.total().precision()},
                      {"recall", counts.total().recall()},
                      {"macro_f1", counts.macro_f1()}});
    }
    metrics.update({{"accuracy", totals.statistic(2) / std::max(1.0, totals.statistic(1))},
                    {"tokens", std::llround(totals.statistic(0))}});
    return metrics;
  }

  /// Returns [N, 2 × max_length] with each word's tag and then each word's guess, and -1 where there is no word.
  at::Tensor eval_step(const Tensors& outputs, const Batch& batch) const override {
    const at::Tensor is_word = batch.on_host("masked_weights") > 0;
    const at::Tensor labels = tags_of_words(batch);
    const at::Tensor rows = at::full({batch.size(), 2, text_.max_length}, -1, at::kLong);
    rows.select(1, 0).slice(1, 0, is_word.size(1)).masked_scatter_(is_word, labels);
    rows.select(1, 1).slice(1, 0, is_word.size(1)).masked_scatter_(is_word, outputs.at(0).argmax(1).cpu());
    return rows.flatten(1).to(at::kFloat);
  }

  Totals empty_totals() const override { return {.statistics = std::vector<double>(kOwnStatistics + 1)}; }

  void complete(Totals& totals, const at::Tensor& per_sample) const override {
    std::ranges::copy(to_doubles(count_entities(per_sample).sum(0)), std::back_inserter(totals.statistics));
  }

  Json review(const at::Tensor& per_sample, const Dataset& dataset) const override {
    const at::Tensor counts = count_entities(per_sample);
    Json result = {{"figures", ClassCounts(counts.sum(0)).figures(types_)}, {"mistakes", Json::array()}};
    const Tensors kinds = counts.sum(1).unbind(1);
    for (const int64_t sample : worst_samples(kinds[1] + kinds[2] - 2 * kinds[0])) {
      Json preview = dataset.preview(sample);
      const std::vector<std::string> words = preview.at("words");
      preview.erase("words");
      const auto listed = [&](int64_t side) {
        std::vector<std::string> items;
        for (const auto& [range, type] : entities_in(per_sample[sample].view({2, -1})[side]))
          items.push_back(
              fmt::format("{} ({})", fmt::join(words.begin() + range.begin, words.begin() + range.end, " "), type));
        return items.empty() ? "(none)" : fmt::format("{}", fmt::join(items, ", "));
      };
      result["mistakes"].push_back(
          {{"sample", sample}, {"expected", listed(0)}, {"guessed", listed(1)}, {"preview", preview}});
    }
    return result;
  }

  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override {
    options.refuse_beam();
    if (options.top_k > 1) throw InputError("--top-k is for classifiers of whole texts, and this model tags words");
    std::vector<QueryWords> sentences;
    std::vector<TokenSample> samples;
    for (const Query& query : queries) {
      std::ranges::move(
          TokenSample::of_words(sentences.emplace_back(query.text).words, *text_.tokenizer, text_.max_length),
          std::back_inserter(samples));
    }
    // A long text has many samples, so they are run a few at a time.
    Tensors parts{at::empty({0, std::ssize(tags_)}, at::kDouble)};
    for (std::span<const TokenSample> rest = samples; !rest.empty();) {
      const auto some = rest.first(std::min(rest.size(), queries.size()));
      int64_t words = 0;
      for (const TokenSample& sample : some) words += std::ssize(sample.masked);
      parts.push_back(run_encoder(model, some, options).slice(0, 0, words).cpu().softmax(1, at::kDouble));
      rest = rest.subspan(some.size());
    }
    const at::Tensor probabilities = at::cat(parts);
    std::vector<Json> answers;
    for (Range rows; const QueryWords& sentence : sentences) {
      rows = {rows.end, rows.end + std::ssize(sentence.words)};
      answers.push_back(answer(sentence, slice(probabilities, rows)));
    }
    return answers;
  }

 private:
  static constexpr size_t kOwnStatistics = 3;

  static at::Tensor tags_of_words(const Batch& batch) {
    return batch.on_host("masked_ids").masked_select(batch.on_host("masked_weights") > 0);
  }

  /// `numbers` has each word's tag, and may end with -1.
  std::vector<Entity> entities_in(const at::Tensor& numbers) const {
    std::vector<Tag> tags;
    for (const double number : to_doubles(numbers)) {
      if (number >= 0) tags.push_back(tags_.at(static_cast<size_t>(number)));
    }
    return find_entities(tags);
  }

  /// Returns [N, types, 3] with each sample's `ClassCounts`.
  at::Tensor count_entities(const at::Tensor& per_sample) const {
    at::Tensor counts = at::zeros({per_sample.size(0), std::ssize(types_), 3}, at::kDouble);
    auto cells = counts.accessor<double, 3>();
    for (int64_t sample = 0; sample < per_sample.size(0); ++sample) {
      const auto of_type = [&](const Entity& entity) {
        return cells[sample][std::ranges::find(types_, entity.type) - types_.begin()];
      };
      const Tensors sides = per_sample[sample].chunk(2);
      const std::vector<Entity> labelled = entities_in(sides[0]);
      for (const Entity& entity : labelled) ++of_type(entity)[2];
      for (const Entity& entity : entities_in(sides[1])) {
        of_type(entity)[0] += static_cast<double>(std::ranges::count(labelled, entity));
        ++of_type(entity)[1];
      }
    }
    return counts;
  }

  /// An entity's probability is the mean of those of its words' tags.
  Json answer(const QueryWords& sentence, const at::Tensor& probabilities) const {
    const auto [highest, guesses] = probabilities.max(1);
    Json result = {{"entities", Json::array()}, {"words", sentence.words}, {"tags", Json::array()}};
    for (const double number : to_doubles(guesses))
      result["tags"].push_back(text_.classes.at(static_cast<size_t>(number)));
    for (const auto& [words, type] : entities_in(guesses)) {
      const Range bytes{sentence.places[static_cast<size_t>(words.begin)].begin,
                        sentence.places[static_cast<size_t>(words.end - 1)].end};
      result["entities"].push_back({{"text", sentence.part(bytes)},
                                    {"label", type},
                                    {"start", sentence.characters_before(bytes.begin)},
                                    {"end", sentence.characters_before(bytes.end)},
                                    {"probability", slice(highest, words).mean().item<double>()}});
    }
    return result;
  }

  TextSchema text_;
  ClassLoss loss_;
  std::vector<Tag> tags_;
  std::vector<std::string> types_;
};

}  // namespace

std::unique_ptr<Task> TokenClassificationOptions::build(const Task::Context& context) const {
  TextSchema text = TextSchema::from(context.schema);
  expect_target(context.schema, target(), "tagged_text");
  return std::make_unique<TokenClassification>(std::move(text), ClassLoss(*this, context.schema));
}

}  // namespace stoker
