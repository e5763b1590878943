// Jinja's tests, as in `content is string`.
#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/operators.h"

namespace stoker::jinja {
namespace {

template <class... Types>
Value has_type(const Call& call) {
  return Value::of((call.self.is<Types>() || ...));
}

template <bool kValue>
Value is_boolean_constant(const Call& call) {
  return Value::of(call.self.is<bool>() && call.self.is_true() == kValue);
}

template <Operator kOperator>
Value satisfies(const Call& call) {
  return apply_operator(kOperator, call.self, call[0]);
}

template <int64_t kRemainder>
Value has_parity(const Call& call) {
  return Value::of((call.self.integer() & 1) == kRemainder);
}

Value is_sequence(const Call& call) {
  if (const auto* list = call.self.get<List>()) return Value::of(list->type <= ListType::kTuple);
  return has_type<TracedText, Dict, Undefined>(call);
}

Value is_same_as(const Call& call) {
  if (call[0].is<None>()) return has_type<None>(call);
  if (call[0].is<bool>()) return Value::of(call.self.is<bool>() && call.self == call[0]);
  throw InputError("Stoker supports `sameas` only with `true`, `false` and `none`");
}

constexpr auto kPredicates = std::to_array<Builtin>({
    {"defined", {}, [](const Call& call) { return Value::of(!call.self.is<Undefined>()); }},
    {"undefined", {}, has_type<Undefined>},
    {"none", {}, has_type<None>},
    {"boolean", {}, has_type<bool>},
    {"integer", {}, has_type<int64_t>},
    {"float", {}, has_type<double>},
    {"number", {}, has_type<bool, int64_t, double>},
    {"string", {}, has_type<TracedText>},
    {"mapping", {}, has_type<Dict>},
    {"iterable", {}, has_type<TracedText, List, Dict, Loop, Undefined>},
    {"sequence", {}, is_sequence},
    {"true", {}, is_boolean_constant<true>},
    {"false", {}, is_boolean_constant<false>},
    {"even", {}, has_parity<0>},
    {"odd", {}, has_parity<1>},
    {"sameas", {"other"}, is_same_as},
    {"in", {"seq"}, satisfies<Operator::kIn>},
    {"equalto", {"other"}, satisfies<Operator::kEqual>},
    {"eq", {"other"}, satisfies<Operator::kEqual>},
    {"==", {"other"}, satisfies<Operator::kEqual>},
    {"ne", {"other"}, satisfies<Operator::kNotEqual>},
    {"!=", {"other"}, satisfies<Operator::kNotEqual>},
});

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(kPredicates, name); }

}  // namespace stoker::jinja
