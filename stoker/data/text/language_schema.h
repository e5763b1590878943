#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stoker/data/dataset.h"
#include "stoker/text/bpe.h"
#include "stoker/text/chat_template.h"

namespace stoker {

/// What a language model and its task need to know about their text. It includes the tokenizer's files with the chat
/// template, so checkpoints and exports have exactly those that training used.
struct LanguageSchema {
  /// What a sample is: a window of a corpus, a conversation, or a chosen and a rejected answer.
  enum class Samples : uint8_t { kText, kChat, kPreferences };

  std::shared_ptr<const Bpe> tokenizer;
  int64_t max_length = 0;
  Samples samples = Samples::kText;

  /// An export has this file if its model was trained on plain text, although its tokenizer has a chat template.
  static constexpr auto kPlainTextFile = "trained_on_plain_text";

  /// Returns the schema for the tokenizer at `location`, with `Samples::kChat` if it has a chat template and no
  /// `kPlainTextFile`. The result is empty if there is no byte-pair tokenizer.
  static std::optional<LanguageSchema> at(const Location& location);
  /// Returns the schema of a data set, with the tokenizer of the checkpoint being resumed, or else that of `vocab`, or
  /// else that of the initial weights. The result is empty if that is not a byte-pair tokenizer.
  static std::optional<LanguageSchema> find(const std::optional<Location>& vocab, const DataSource::Context& context,
                                            int64_t max_length);
  /// Returns this schema for conversations. A tokenizer without a chat template gets `ChatTemplate::kDefault`, and the
  /// token that ends a turn becomes a stop token.
  LanguageSchema for_conversations(Samples kind) const;

  /// Parses the tokenizer's chat template, and throws if it has none.
  ChatTemplate chat_template() const;
  /// Returns the ids of a text as it starts a document, with the token that begins one if the tokenizer adds that.
  std::vector<int32_t> encode_start(std::string_view text) const;
  /// Returns a checksum of everything that decides a sample's tokens, for use in a cache key.
  std::string fingerprint() const;

  Json json() const;
  static bool describes(const Json& schema) { return schema.is_object() && schema.value("kind", "") == "language"; }
  /// Parses a schema. Throws an `OptionError` if the data is not for a language model.
  static LanguageSchema from(const Json& schema);
};

NLOHMANN_JSON_SERIALIZE_ENUM(LanguageSchema::Samples, {{LanguageSchema::Samples::kText, "text"},
                                                       {LanguageSchema::Samples::kChat, "chat"},
                                                       {LanguageSchema::Samples::kPreferences, "preferences"}})

}  // namespace stoker
