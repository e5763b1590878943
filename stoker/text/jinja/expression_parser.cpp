#include "stoker/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "stoker/base/text.h"
#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/limits.h"

namespace stoker::jinja {
namespace {

/// An operator of a higher level binds more tightly.
struct OperatorSyntax {
  std::string_view text;
  Operator op;
  int level;
};

constexpr int kComparisonLevel = 0;
constexpr int kPowerLevel = 4;
constexpr auto kOperators = std::to_array<OperatorSyntax>({
    {"==", Operator::kEqual, 0},
    {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},
    {"<=", Operator::kLessOrEqual, 0},
    {">", Operator::kGreater, 0},
    {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},
    {"not", Operator::kNotIn, 0},
    {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},
    {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3},
    {"%", Operator::kModulo, 3},
    {"**", Operator::kPower, 4},
});

/// Consumes an operator of this level, if one comes next.
std::optional<Operator> accept_operator(ExpressionParser& parser, int level) {
  for (const OperatorSyntax& syntax : kOperators) {
    if (syntax.level != level || !parser.accept(syntax.text)) continue;
    if (syntax.op == Operator::kNotIn) parser.expect("in");
    return syntax.op;
  }
  return std::nullopt;
}

/// A chain such as `a + b + c` makes a deep tree without any recursion in the parser, so the height has its own check.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxRecursion) throw InputError("an expression is more than {} levels deep", kMaxRecursion);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

std::string ExpressionParser::advance() { return std::exchange(token_, lexer_.next()).text; }

bool ExpressionParser::sees(std::string_view text) const {
  return (token_.kind == Token::Kind::kWord || token_.kind == Token::Kind::kPunctuation) && token_.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) fail(fmt::format("`{}`", text));
}

std::string ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (token_.kind != kind) fail(description);
  return advance();
}

void ExpressionParser::fail(std::string_view expected) const {
  if (sees("**") || sees("*")) throw InputError("Stoker does not support unpacking with `{}`", token_.text);
  throw InputError("the template has `{}` where {} was expected", token_.text, expected);
}

template <class... Operands>
Expression ExpressionParser::node(Kind kind, Operands&&... operands) const {
  Expression result{.kind = kind, .line = token_.line};
  (add_operand(result, std::forward<Operands>(operands)), ...);
  return result;
}

Expression ExpressionParser::constant(Value value) const {
  return {.kind = Kind::kConstant, .line = token_.line, .value = std::move(value)};
}

Expression ExpressionParser::variable() {
  Expression result = node(Kind::kVariable);
  result.name = expect(Token::Kind::kWord, "a name");
  result.slot = program_.slots.try_emplace(result.name, program_.slots.size()).first->second;
  return result;
}

Expression ExpressionParser::target() {
  Expression result = variable();
  if (!accept(".")) return result;
  if (token_.kind != Token::Kind::kWord) fail("a name");
  return attribute(std::move(result));
}

Expression ExpressionParser::tuple_of(Expression (ExpressionParser::*item)()) {
  Expression first = (this->*item)();
  if (!sees(",")) return first;
  Expression tuple = node(Kind::kTuple, std::move(first));
  while (accept(",") && !sees(")")) add_operand(tuple, (this->*item)());
  return tuple;
}

Expression ExpressionParser::expression() {
  const DepthGuard guard(depth_, kMaxNesting);
  Expression result = disjunction();
  while (accept("if")) {
    result = node(Kind::kConditional, std::move(result), disjunction());
    add_operand(result, accept("else") ? expression() : constant(Value::of(Undefined{"else"})));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (accept("or")) result = node(Kind::kOr, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (accept("and")) result = node(Kind::kAnd, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const DepthGuard guard(depth_, kMaxNesting);
  return node(Kind::kNot, negation());
}

Expression ExpressionParser::comparison() {
  Expression result = binary(kComparisonLevel + 1);
  auto op = accept_operator(*this, kComparisonLevel);
  if (op) result = node(Kind::kComparison, std::move(result));
  for (; op; op = accept_operator(*this, kComparisonLevel)) {
    result.operators.push_back(*op);
    add_operand(result, binary(kComparisonLevel + 1));
  }
  return result;
}

Expression ExpressionParser::binary(int level) {
  if (level > kPowerLevel) return filters(signed_operand());
  Expression result = binary(level + 1);
  while (const auto op = accept_operator(*this, level)) {
    result = node(Kind::kBinary, std::move(result), binary(level + 1));
    result.operators = {*op};
  }
  return result;
}

Expression ExpressionParser::signed_operand() {
  if (!sees("-") && !sees("+")) return postfix(primary());
  const DepthGuard guard(depth_, kMaxNesting);
  // `-x` is read as `0 - x`, and `+x` as `0 + x`.
  const Operator op = advance() == "-" ? Operator::kSubtract : Operator::kAdd;
  Expression result = node(Kind::kBinary, constant(Value::of<int64_t>(0)), signed_operand());
  result.operators = {op};
  return result;
}

Expression ExpressionParser::filters(Expression subject) {
  while (sees("|") || sees("is")) {
    if (advance() == "is") {
      subject = test(std::move(subject));
      continue;
    }
    subject = node(Kind::kFilter, std::move(subject));
    subject.name = expect(Token::Kind::kWord, "the name of a filter");
    subject.builtin = find_filter(subject.name);
    if (accept("(")) arguments(subject);
  }
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const bool is_negated = accept("not");
  Expression result = node(Kind::kTest, std::move(subject));
  result.name = expect(Token::Kind::kWord, "the name of a test");
  result.builtin = find_test(result.name);
  const bool sees_name = token_.kind == Token::Kind::kWord && !sees("else") && !sees("or") && !sees("and");
  const bool sees_literal = token_.kind == Token::Kind::kString || token_.kind == Token::Kind::kNumber;
  if (accept("(")) {
    arguments(result);
  } else if (sees_name || sees_literal || sees("[") || sees("{")) {
    add_operand(result, postfix(primary()));
  }
  if (is_negated) return node(Kind::kNot, std::move(result));
  return result;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      subject = attribute(std::move(subject));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
    } else if (accept("(")) {
      if (subject.kind == Kind::kAttribute) {
        subject.kind = Kind::kMethod;
      } else {
        subject = node(Kind::kCall, std::move(subject));
      }
      arguments(subject);
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::attribute(Expression subject) {
  if (token_.kind == Token::Kind::kNumber) return node(Kind::kItem, std::move(subject), number());
  Expression result = node(Kind::kAttribute, std::move(subject));
  result.name = expect(Token::Kind::kWord, "the name of an attribute");
  result.value = Value::string(result.name);
  return result;
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant({}) : expression(); };
  Expression result = node(Kind::kItem, std::move(subject), sees(":") ? constant({}) : expression());
  if (accept(":")) {
    result.kind = Kind::kSlice;
    add_operand(result, bound());
    add_operand(result, accept(":") ? bound() : constant({}));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(Value::of(true));
  if (accept("false") || accept("False")) return constant(Value::of(false));
  if (accept("none") || accept("None")) return constant(Value::of(None{}));
  if (token_.kind == Token::Kind::kWord) return variable();
  if (token_.kind == Token::Kind::kNumber) return number();
  if (token_.kind == Token::Kind::kString) {
    std::string text;
    while (token_.kind == Token::Kind::kString) text += advance();
    return constant(Value::string(text));
  }
  if (accept("[")) return collection(Kind::kList, "]");
  if (accept("{")) return collection(Kind::kDict, "}");
  if (!accept("(")) fail("an expression");
  Expression result = sees(")") ? node(Kind::kTuple) : tuple_of(&ExpressionParser::expression);
  expect(")");
  return result;
}

Expression ExpressionParser::number() {
  std::string digits = advance();
  std::erase(digits, '_');
  if (digits.find_first_of(".eE") == std::string::npos) {
    int64_t whole = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), whole);
    if (error == std::errc() && end == digits.data() + digits.size()) return constant(Value::of(whole));
  } else if (const auto real = parse_number(digits)) {
    return constant(Value::of(*real));
  }
  throw InputError("Stoker does not support the number `{}`", digits);
}

Expression ExpressionParser::collection(Kind kind, std::string_view closer) {
  Expression result = node(kind);
  while (!sees(closer)) {
    add_operand(result, expression());
    if (kind == Kind::kDict) {
      expect(":");
      add_operand(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return result;
}

void ExpressionParser::arguments(Expression& call) {
  while (!sees(")")) {
    Expression argument = expression();
    if (argument.kind == Kind::kVariable && accept("=")) {
      call.keywords.push_back(argument.name);
      argument = expression();
    } else if (!call.keywords.empty()) {
      throw InputError("a positional argument follows a keyword argument");
    }
    add_operand(call, std::move(argument));
    if (call.operands.size() > kMaxKeys) throw InputError("a call has {} arguments or more", kMaxKeys);
    if (!accept(",")) break;
  }
  expect(")");
}

}  // namespace stoker::jinja
