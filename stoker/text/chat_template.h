#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/range.h"

namespace stoker {

namespace jinja {
class Template;
}

struct ChatMessage {
  std::string role;
  std::string content;
};

/// Turns a conversation into the text that a chat model reads, exactly as transformers' `apply_chat_template` does, and
/// finds the answers in that text. `strftime_now` always gives 26 July 2024, so that a run is repeatable.
class ChatTemplate {
 public:
  /// The template for a base model that has none. It writes "User: Hi\n\nAssistant: Hello" and then `eos_token`.
  static const char* const kDefault;

  /// Parses a Jinja template. `variables` is an object with `bos_token`, `eos_token` and the like. `special_tokens` are
  /// the spellings of the tokenizer's special tokens. Errors start with `place`.
  ChatTemplate(std::string_view source, Json variables, std::vector<std::string> special_tokens,
               const std::string& place);

  struct Rendered {
    std::string text;
    /// The sorted byte ranges of `text` that spell a special token, but come wholly or partly from a message's content.
    /// The tokenizer must keep them as plain text.
    std::vector<Range> literal;
    /// The bytes to score for each assistant message.
    ///
    /// A range starts after the generation prompt. If the template writes the turn without that prompt, as some
    /// reasoning models do for earlier turns, the range starts at the content. It ends after the first special token
    /// that the template writes between the content and the next message's, or else at the end of what the turn adds.
    std::vector<Range> answers;
  };

  /// Renders a conversation. Several threads may call this at once. It throws an `InputError` if the template fails or
  /// calls `raise_exception`, or if an answer cannot be found.
  Rendered render(std::span<const ChatMessage> messages, bool add_generation_prompt) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  /// The spellings, in sorted order, and the bytes that they start with.
  std::vector<std::string> special_tokens_;
  std::string first_bytes_;
};

}  // namespace stoker
