#include "stoker/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "stoker/base/unicode.h"
#include "stoker/text/jinja/characters.h"
#include "stoker/text/jinja/limits.h"

namespace stoker::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

bool is_one_of(char c, std::string_view choices) { return choices.find(c) != std::string_view::npos; }

}  // namespace

Lexer::Lexer(std::string_view source) {
  if (source.size() > kMaxSourceBytes) throw InputError("the template is larger than {} MiB", kMaxSourceBytes >> 20);
  if (!is_utf8(source)) throw InputError("the template is not UTF-8 text");
  // Jinja turns every kind of line break into a line feed, and drops the one that ends the template.
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) source_ += source[i] == '\r' ? '\n' : source[i];
  }
  if (source_.ends_with('\n')) source_.pop_back();
}

Token Lexer::next() { return closer_.empty() ? outside_tag() : inside_tag(); }

Token Lexer::take(Token::Kind kind, size_t size) {
  Token token{kind, source_.substr(at_, size), line_};
  at_ += token.text.size();
  line_ += static_cast<int>(std::ranges::count(token.text, '\n'));
  return token;
}

Token Lexer::outside_tag() {
  while (rest().starts_with("{#")) skip_comment();
  if (rest().empty()) return take(Token::Kind::kEnd, 0);
  size_t tag = source_.find('{', at_);
  while (tag != std::string::npos && !is_one_of(source_[tag + 1], "{%#")) tag = source_.find('{', tag + 1);
  if (tag == std::string::npos) return take(Token::Kind::kText, tag);
  if (tag > at_) return text_before_tag(tag);
  const bool prints = source_[tag + 1] == '{';
  closer_ = prints ? "}}" : "%}";
  return take(prints ? Token::Kind::kPrintBegin : Token::Kind::kTagBegin, is_one_of(source_[tag + 2], "+-") ? 3 : 2);
}

Token Lexer::text_before_tag(size_t tag) {
  const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
  Token token = take(Token::Kind::kText, tag - at_);
  std::string& text = token.text;
  if (source_[tag + 2] == '-') {
    text.resize(size_without_trailing_space(text));
  } else if (source_[tag + 2] != '+' && source_[tag + 1] != '{') {
    const size_t last_line = text.rfind('\n') + 1;
    if ((last_line > 0 || starts_line) && skip_white_space(text, last_line) == text.size()) text.resize(last_line);
  }
  return token;
}

void Lexer::skip_comment() {
  const size_t begin = is_one_of(source_[at_ + 2], "+-") ? 3 : 2;
  const size_t end = rest().find("#}", begin);
  if (end == std::string_view::npos) throw InputError("a comment is not closed");
  const size_t sign = end > begin && is_one_of(rest()[end - 1], "+-") ? 1 : 0;
  take(Token::Kind::kText, end - sign);
  close_tag(Token::Kind::kTagEnd, 2 + sign);
}

Token Lexer::inside_tag() {
  take(Token::Kind::kText, skip_white_space(rest(), 0));
  const std::string_view text = rest();
  if (text.empty()) throw InputError("the template ends where `{}` was expected", closer_);
  const bool prints = closer_ == "}}";
  const size_t sign = is_one_of(text[0], prints ? "-" : "+-") ? 1 : 0;
  if (open_braces_ == 0 && text.substr(sign).starts_with(closer_)) {
    return close_tag(prints ? Token::Kind::kPrintEnd : Token::Kind::kTagEnd, 2 + sign);
  }
  if (is_digit(text[0])) return number();
  if (is_one_of(text[0], "'\"")) return string();
  if (is_word_character(text[0])) {
    return take(Token::Kind::kWord, std::ranges::find_if_not(text, is_word_character) - text.begin());
  }
  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
    if (text.starts_with(pair)) return take(Token::Kind::kPunctuation, 2);
  }
  if (text[0] == '{') ++open_braces_;
  if (text[0] == '}' && open_braces_ > 0) --open_braces_;
  size_t size = 0;
  next_code_point(text, size);
  return take(Token::Kind::kPunctuation, size);
}

Token Lexer::close_tag(Token::Kind kind, size_t size) {
  closer_ = {};
  Token token = take(kind, size);
  if (token.text[0] == '-') {
    take(Token::Kind::kText, skip_white_space(rest(), 0));
  } else if (token.text[0] != '+' && kind == Token::Kind::kTagEnd && rest().starts_with('\n')) {
    take(Token::Kind::kText, 1);
  }
  return token;
}

Token Lexer::number() {
  // In `items.0.1`, the digits are two indices and not one float.
  const bool is_index = source_[at_ - 1] == '.';
  size_t end = at_;
  const auto is_infix = [&] {
    const bool is_exponent_sign = is_one_of(source_[end], "+-") && is_one_of(source_[end - 1], "eE");
    return !is_index && (source_[end] == '.' || is_exponent_sign) && is_digit(source_[end + 1]);
  };
  while (is_word_character(source_[end]) || is_infix()) ++end;
  return take(Token::Kind::kNumber, end - at_);
}

Token Lexer::string() {
  const char quote = source_[at_++];
  Token token{Token::Kind::kString, "", line_};
  while (true) {
    token.text += take(Token::Kind::kText, rest().find_first_of(quote == '"' ? "\"\\" : "'\\")).text;
    if (rest().empty() || rest() == "\\")
      throw InputError("the string that starts on line {} is not closed", token.line);
    if (source_[at_++] == quote) return token;
    token.text += escape_sequence();
  }
}

std::string Lexer::escape_sequence() {
  const char letter = take(Token::Kind::kText, 1).text[0];
  if (letter == '\n') return "";
  if (const size_t i = std::string_view("abfnrtv\\'\"").find(letter); i != std::string_view::npos) {
    return {"\a\b\f\n\r\t\v\\'\""[i]};
  }
  const bool is_octal = letter >= '0' && letter <= '7';
  const size_t hex = std::string_view("xuU").find(letter);
  if (!is_octal && hex == std::string_view::npos) {
    if (letter == 'N' || static_cast<uint8_t>(letter) >= 0x80) {
      throw InputError("Stoker does not support a backslash before `N` or before a character outside ASCII");
    }
    return {'\\', letter};
  }
  if (is_octal) --at_;
  const size_t wanted = is_octal ? 3 : size_t{2} << hex;
  const std::string digits(rest().substr(0, wanted));
  uint32_t code_point = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code_point, is_octal ? 8 : 16).ptr;
  const auto size = static_cast<size_t>(end - digits.data());
  if ((!is_octal && size != wanted) || code_point > 0x10ffff || (code_point >= 0xd800 && code_point <= 0xdfff)) {
    throw InputError("the escape sequence `\\{}` does not give a Unicode character", letter);
  }
  at_ += size;
  return to_utf8(code_point);
}

}  // namespace stoker::jinja
