#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stoker::jinja {

struct Token {
  enum class Kind : uint8_t {
    kText,         ///< Text outside the tags.
    kPrintBegin,   ///< `{{`
    kPrintEnd,     ///< `}}`
    kTagBegin,     ///< `{%`
    kTagEnd,       ///< `%}`
    kWord,         ///< A name or a keyword.
    kPunctuation,  ///< An operator or a bracket.
    kString,       ///< A string, whose `text` has no quotes and no escape sequences.
    kNumber,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  std::string text;
  int line = 1;
};

/// Splits a template into tokens. It drops comments, and removes white space as Jinja does with `trim_blocks` and
/// `lstrip_blocks`.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  /// Returns the next token, or throws an `InputError`.
  Token next();
  /// Returns the line that the lexer has reached.
  int line() const { return line_; }

 private:
  std::string_view rest() const { return std::string_view(source_).substr(at_); }
  /// Consumes `size` bytes, and returns them as a token.
  Token take(Token::Kind kind, size_t size);

  Token outside_tag();
  Token text_before_tag(size_t tag);
  void skip_comment();
  Token inside_tag();
  /// Consumes the `size` bytes that end a tag or a comment, and the white space that they remove.
  Token close_tag(Token::Kind kind, size_t size);
  Token number();
  Token string();
  std::string escape_sequence();

  std::string source_;
  size_t at_ = 0;
  int line_ = 1;
  /// What ends the current tag. It is empty outside the tags.
  std::string_view closer_;
  int open_braces_ = 0;
};

}  // namespace stoker::jinja
