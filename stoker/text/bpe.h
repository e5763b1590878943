#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/base/range.h"
#include "stoker/formats/location.h"
#include "stoker/text/bpe/tokens.h"
#include "stoker/text/tokenizer.h"

namespace stoker {

namespace bpe {
struct Definition;
class Encoder;
}  // namespace bpe

/// The byte-pair tokenizer of a `tokenizer.json`. It is either byte-level, as in GPT-2, Llama 3 and Qwen, or has byte
/// fallback, as in Llama 2 and Mistral. Its ids are those of Hugging Face's `tokenizers`.
class Bpe final : public Tokenizer {
 public:
  /// The contents of files, by name: `tokenizer.json`, and optionally `tokenizer_config.json`,
  /// `special_tokens_map.json`, `chat_template.jinja` and `generation_config.json`.
  using Files = std::map<std::string, std::string>;
  using Tokens = bpe::Tokens;

  /// Reads the files of a folder or a hub model, or a `tokenizer.json` and the files next to it. Returns nothing if
  /// there is no `tokenizer.json`, if its model is not BPE, or if it is that of an encoder like RoBERTa.
  static std::optional<Files> find_files(const Location& location);

  /// Builds the tokenizer. If a setting would change the ids and Stoker does not support it, this throws an
  /// `InputError` that names the setting. `place` says in errors where the files came from.
  Bpe(Files files, const std::string& place);

  int64_t size() const override;
  std::vector<std::string> tokens() const override;
  /// Returns the ids of `text`, without BOS or EOS. A special token's spelling stays text, but other added tokens
  /// match.
  std::vector<int32_t> encode(std::string_view text) const override;
  /// Returns the text of `ids` without special tokens and unknown ids. Bytes that are not UTF-8 become U+FFFD. The
  /// space that a tokenizer like Llama 2's puts in front of a text is removed.
  std::string decode(std::span<const int32_t> ids) const override;
  /// Returns the files as they were given.
  Files files(int64_t /*max_length*/) const override { return files_; }

  /// Returns the tokens of `text`, in which the spellings of special tokens become those tokens, unless they overlap
  /// one of the byte ranges in `literal`. Those must be sorted and must not overlap each other.
  Tokens encode_with_special(std::string_view text, std::span<const Range> literal) const;
  /// Returns the raw bytes of a token, which may be part of a character. A special token or an unknown id has none.
  std::string bytes_of(int32_t id) const;

  bool is_special(int32_t id) const;
  /// Returns the id of a token, which is spelt as in `tokens()`.
  std::optional<int32_t> id_of(std::string_view token) const;
  /// Returns the spellings of the special tokens, in the order of their ids.
  std::vector<std::string> special_tokens() const;
  /// Returns the id of the token that begins a text, if the tokenizer has one.
  std::optional<int32_t> bos() const;
  /// Returns the id of the token that ends a text, if the tokenizer has one.
  std::optional<int32_t> eos() const;
  /// Whether transformers puts `bos()` in front of a text.
  bool adds_bos() const;
  /// Returns the ids that end generation: `eos()`, and the `eos_token_id` of `generation_config.json`.
  std::vector<int32_t> stop_ids() const;

  /// Returns the chat template. `chat_template.jinja` takes precedence, and of a named list "default" is taken.
  std::optional<std::string> chat_template() const;
  /// Returns the variables that transformers passes to a chat template, such as `{"eos_token": "</s>"}`.
  Json template_variables() const;

  /// Returns the vocabulary, the merges and the settings, for writers of other formats.
  const bpe::Definition& definition() const { return *definition_; }

 private:
  Files files_;
  std::shared_ptr<const bpe::Definition> definition_;
  std::shared_ptr<const bpe::Encoder> encoder_;
};

}  // namespace stoker
