#pragma once

#include "stoker/config/options.h"
#include "stoker/data/text/language_schema.h"
#include "stoker/generation/complete.h"
#include "stoker/tasks/evaluator.h"
#include "stoker/tasks/prediction.h"

namespace stoker {

/// The part of a language model's task that generates text: for `stoker predict`, `stoker chat` and the report.
// NOLINTNEXTLINE(misc-multiple-inheritance): TaskEvaluator has default methods, but no state.
class TextGeneration : public TaskEvaluator, public TextPredictor, public ChatPredictor {
 public:
  /// Declares the option `task.examples`.
  static void describe_examples(Fields& fields, int64_t& examples);

  TextGeneration(LanguageSchema schema, int64_t examples);

  bool writes_examples() const override { return examples_ > 0; }
  /// Returns `{prompt, answer, reference}` for each of the first samples. The prompt is the text before the first
  /// answer, or the start of a corpus's window.
  Json write_examples(const Model& model, const BlockRunner& runner, const Dataset& dataset) const override;

  /// A query is a user's message if the model was trained on conversations, and otherwise a text to continue.
  std::vector<Json> predict(const Model& model, std::span<const Query> queries,
                            const PredictOptions& options) const override;
  std::string reply(const Model& model, std::vector<ChatMessage>& messages, const PredictOptions& options,
                    const std::function<void(std::string_view)>& stream) const override;

 private:
  CompletionOptions completion_options(const PredictOptions& options, int64_t usual_max_tokens) const;
  std::vector<int32_t> encode_query(const Model& model, const Query& query, const PredictOptions& options) const;
  std::vector<int32_t> encode_prompt(const ChatTemplate& chat, std::vector<ChatMessage> messages,
                                     const PredictOptions& options) const;
  /// Returns the text of `ids` as it continues `prompt`.
  std::string decode_after(const std::vector<int32_t>& prompt, const std::vector<int32_t>& ids) const;
  /// Returns the text of a prompt without what the chat template writes around a single user's message.
  std::string without_template(std::string text) const;

  LanguageSchema schema_;
  std::optional<ChatTemplate> template_;  // It is empty for a model that was trained on plain text.
  int64_t examples_;
};

}  // namespace stoker
