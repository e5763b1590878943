#pragma once

#include <string>
#include <string_view>

#include "stoker/text/jinja/lexer.h"
#include "stoker/text/jinja/syntax.h"

namespace stoker::jinja {

/// Reads tokens and expressions, with Jinja's precedence, for the parser of statements.
class ExpressionParser {
 public:
  /// The names of variables get their numbers in `program`.
  ExpressionParser(Lexer& lexer, Program& program) : lexer_(lexer), program_(program), token_(lexer.next()) {}

  const Token& token() const { return token_; }
  /// Consumes the current token, and returns its text.
  std::string advance();
  /// Whether the current token is this keyword or punctuation.
  bool sees(std::string_view text) const;
  /// Consumes the current token if it is this keyword or punctuation.
  bool accept(std::string_view text);
  /// These two consume the current token, and throw if it is not the expected one.
  void expect(std::string_view text);
  std::string expect(Token::Kind kind, std::string_view description);

  Expression expression();
  /// Reads an expression without a trailing `if`, which in a `for` tag is the loop's filter.
  Expression disjunction();
  Expression variable();
  Expression constant(Value value) const;
  /// Reads what `item` reads, or a tuple of those without brackets.
  Expression tuple_of(Expression (ExpressionParser::*item)());
  /// Reads what a `set` tag assigns to: a variable, or a namespace's attribute.
  Expression target();

 private:
  using Kind = Expression::Kind;

  template <class... Operands>
  Expression node(Kind kind, Operands&&... operands) const;
  [[noreturn]] void fail(std::string_view expected) const;

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression binary(int level);
  Expression signed_operand();
  Expression filters(Expression subject);
  Expression test(Expression subject);
  Expression postfix(Expression subject);
  Expression attribute(Expression subject);
  Expression subscript(Expression subject);
  Expression primary();
  Expression number();
  Expression collection(Kind kind, std::string_view closer);
  void arguments(Expression& call);

  Lexer& lexer_;
  Program& program_;
  Token token_;
  int depth_ = 0;
};

}  // namespace stoker::jinja
