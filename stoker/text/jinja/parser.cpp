#include "stoker/text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "stoker/text/jinja/expression_parser.h"
#include "stoker/text/jinja/limits.h"

namespace stoker::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(Lexer& lexer, Program& program) : in_(lexer, program) {}

  /// Reads statements up to a tag that starts with one of `closers`, and stops at that word. Without closers, it reads
  /// to the end of the template.
  Block block(std::initializer_list<std::string_view> closers) {
    const DepthGuard guard(depth_, kMaxNesting);
    Block statements;
    while (in_.token().kind != Token::Kind::kEnd) {
      if (in_.token().kind != Token::Kind::kTagBegin) {
        statements.push_back(output());
        continue;
      }
      in_.advance();
      if (std::ranges::any_of(closers, [&](std::string_view word) { return in_.sees(word); })) return statements;
      statements.push_back(tag());
      in_.expect(Token::Kind::kTagEnd, "`%}`");
    }
    if (!std::empty(closers)) throw InputError("the template ends where `{}` was expected", *std::rbegin(closers));
    return statements;
  }

 private:
  using Kind = Statement::Kind;

  /// What encloses the statement that is being read.
  enum class Scope : uint8_t { kTemplate, kLoop, kOther };

  Statement output() {
    Statement result{Kind::kPrint};
    if (in_.token().kind == Token::Kind::kText) {
      result.expressions.push_back(in_.constant(Value::string(in_.token().text)));
      in_.advance();
    } else {
      in_.advance();
      result.expressions.push_back(in_.tuple_of(&ExpressionParser::expression));
      in_.expect(Token::Kind::kPrintEnd, "`}}`");
    }
    return result;
  }

  Statement tag() {
    const std::string name = in_.expect(Token::Kind::kWord, "the name of a tag");
    if (name == "if") return if_tag();
    if (name == "for") return for_tag();
    if (name == "set") return set_tag();
    if (name == "macro") return macro_tag();
    if (name == "generation") return closed_by("endgeneration", {Kind::kScope});
    if (name == "break" || name == "continue") {
      if (scope_ != Scope::kLoop) throw InputError("`{}` is not directly inside a loop", name);
      return {name == "break" ? Kind::kBreak : Kind::kContinue};
    }
    if (name.starts_with("end") || name.starts_with("el")) throw InputError("the tag `{}` is not expected here", name);
    throw InputError("Stoker does not support the tag `{}`", name);
  }

  /// Reads the end of the current tag, and then the statements that it encloses.
  Block body(Scope scope, std::initializer_list<std::string_view> closers) {
    in_.accept(":");
    in_.expect(Token::Kind::kTagEnd, "`%}`");
    const Scope outer = std::exchange(scope_, scope);
    Block statements = block(closers);
    scope_ = outer;
    return statements;
  }

  Statement closed_by(std::string_view closer, Statement statement) {
    statement.blocks.push_back(body(Scope::kOther, {closer}));
    in_.advance();
    return statement;
  }

  Statement if_tag() {
    Statement result{Kind::kIf};
    do {
      result.expressions.push_back(in_.disjunction());
      result.blocks.push_back(body(scope_, {"elif", "else", "endif"}));
    } while (in_.accept("elif"));
    result.blocks.push_back(in_.accept("else") ? body(scope_, {"endif"}) : Block());
    in_.advance();
    return result;
  }

  Statement for_tag() {
    Statement result{Kind::kFor};
    const bool has_brackets = in_.accept("(");
    result.expressions.push_back(in_.tuple_of(&ExpressionParser::variable));
    if (has_brackets) in_.expect(")");
    in_.expect("in");
    result.expressions.push_back(in_.tuple_of(&ExpressionParser::disjunction));
    if (in_.accept("if")) result.expressions.push_back(in_.expression());
    if (in_.sees("recursive")) throw InputError("Stoker does not support a `recursive` loop");
    result.blocks.push_back(body(Scope::kLoop, {"else", "endfor"}));
    result.blocks.push_back(in_.accept("else") ? body(Scope::kOther, {"endfor"}) : Block());
    in_.advance();
    return result;
  }

  Statement set_tag() {
    Statement result{Kind::kSetBlock};
    result.expressions.push_back(in_.tuple_of(&ExpressionParser::target));
    if (in_.sees("|")) throw InputError("Stoker does not support a filter on a `set` block");
    if (!in_.accept("=")) return closed_by("endset", std::move(result));
    result.kind = Kind::kSet;
    result.expressions.push_back(in_.tuple_of(&ExpressionParser::expression));
    return result;
  }

  Statement macro_tag() {
    if (scope_ != Scope::kTemplate)
      throw InputError("Stoker does not support a `macro` inside a loop or another macro");
    Statement result{Kind::kMacro};
    result.expressions.push_back(in_.variable());
    in_.expect("(");
    while (!in_.sees(")")) {
      result.expressions.push_back(in_.variable());
      result.expressions.push_back(in_.accept("=") ? in_.expression() : in_.constant(Value::of(Undefined{"argument"})));
      if (!in_.accept(",")) break;
    }
    in_.expect(")");
    return closed_by("endmacro", std::move(result));
  }

  ExpressionParser in_;
  Scope scope_ = Scope::kTemplate;
  int depth_ = 0;
};

}  // namespace

Program parse_template(std::string_view source, const std::string& place) {
  std::optional<Lexer> lexer;
  try {
    Program program;
    program.body = StatementParser(lexer.emplace(source), program).block({});
    return program;
  } catch (const InputError& error) {
    if (!lexer) throw InputError("{}: {}", place, error.what());
    throw InputError("{}, line {}: {}", place, lexer->line(), error.what());
  }
}

}  // namespace stoker::jinja
