#include "stoker/text/jinja/interpreter.h"

#include <forward_list>

#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/printing.h"
#include "stoker/text/jinja/variables.h"

namespace stoker::jinja {
namespace {

class Interpreter {
 public:
  /// How a block ended.
  enum class Flow : uint8_t { kNormal, kBreak, kContinue };

  explicit Interpreter(std::vector<Value> globals) : variables_(std::move(globals)) {}

  int line() const { return line_; }

  Flow run(const Block& block, TracedText& out) {
    const DepthGuard guard(depth_, kMaxRecursion);
    budget_.spend();
    for (const Statement& statement : block) {
      if (const Flow flow = run(statement, out); flow != Flow::kNormal) return flow;
    }
    return Flow::kNormal;
  }

 private:
  Flow run(const Statement& statement, TracedText& out) {
    using enum Statement::Kind;
    const std::vector<Expression>& expressions = statement.expressions;
    budget_.spend();
    switch (statement.kind) {
      case kPrint:
        print(charged(evaluate(expressions[0])), out);
        break;
      case kIf: {
        size_t branch = 0;
        while (branch < expressions.size() && !evaluate(expressions[branch]).is_true()) ++branch;
        return run(statement.blocks[branch], out);
      }
      case kFor:
        run_loop(statement, out);
        break;
      case kSet:
        assign(expressions[0], evaluate(expressions[1]));
        break;
      case kSetBlock:
        assign(expressions[0], capture(statement.blocks[0]));
        break;
      case kMacro:
        assign(expressions[0], Value::of(Macro{&statement}));
        break;
      case kScope:
        print(capture(statement.blocks[0]), out);
        break;
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
    }
    return Flow::kNormal;
  }

  /// Runs a block in a scope of its own, and returns its output.
  Value capture(const Block& block) {
    const Variables::Scope scope(variables_);
    TracedText text;
    run(block, text);
    return charged(Value::string(std::move(text)));
  }

  void run_loop(const Statement& loop, TracedText& out) {
    const Expression& target = loop.expressions[0];
    std::shared_ptr<const List> list = iterate(evaluate(loop.expressions[1]));
    if (loop.expressions.size() > 2) {
      Items kept;
      for (const Value& item : list->items) {
        const Variables::Scope scope(variables_);
        assign(target, item);
        if (evaluate(loop.expressions[2]).is_true()) kept.push_back(item);
      }
      list = Value::list(std::move(kept)).iterate();
    }
    // Jinja runs the `else` block unless some pass reaches the end of the body.
    bool has_completed_a_pass = false;
    for (size_t i = 0; i < list->items.size(); ++i) {
      const Variables::Scope scope(variables_);
      variables_.set(Program::kLoopSlot, Value::of(Loop{list, i}));
      assign(target, list->items[i]);
      const Flow flow = run(loop.blocks[0], out);
      if (flow == Flow::kBreak) break;
      has_completed_a_pass |= flow == Flow::kNormal;
    }
    if (!has_completed_a_pass) print(capture(loop.blocks[1]), out);
  }

  std::shared_ptr<const List> iterate(const Value& value) {
    std::shared_ptr<const List> list = value.iterate();
    if (!value.is<List>()) budget_.spend(list->extent.bytes);
    return list;
  }

  void assign(const Expression& target, Value value) {
    budget_.spend();
    if (target.kind == Expression::Kind::kVariable) {
      variables_.set(target.slot, std::move(value));
    } else if (target.kind == Expression::Kind::kAttribute) {
      const Value object = evaluate(target.operands[0]);
      const auto* space = object.get<Namespace>();
      if (space == nullptr) throw InputError("the template cannot set an attribute of {}", object.description());
      budget_.spend(target.name.size() * space->entries->size());
      set_entry(*space->entries, target.value, std::move(value));
    } else {
      const auto list = iterate(value);
      if (list->items.size() != target.operands.size()) {
        throw InputError("the template unpacks {} items into {} names", list->items.size(), target.operands.size());
      }
      for (size_t i = 0; i < list->items.size(); ++i) assign(target.operands[i], list->items[i]);
    }
  }

  /// Counts the work of reading or making a value, and returns the value.
  Value charged(Value value) {
    budget_.spend(value.extent().bytes);
    return value;
  }

  Value evaluate(const Expression& expression) {
    line_ = expression.line;
    const DepthGuard guard(depth_, kMaxRecursion);
    budget_.spend();
    Value value = compute(expression);
    line_ = expression.line;  // A macro may have moved it.
    return value;
  }

  Items evaluate_all(std::span<const Expression> expressions) {
    Items values;
    values.reserve(expressions.size());
    for (const Expression& expression : expressions) values.push_back(evaluate(expression));
    return values;
  }

  Value compute(const Expression& expression) {
    using enum Expression::Kind;
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.kind) {
      case kConstant:
        return expression.value;
      case kVariable:
        return variables_.get(expression.slot);
      case kList:
        return Value::list(evaluate_all(operands));
      case kTuple:
        return Value::list(evaluate_all(operands), ListType::kTuple);
      case kDict:
        return make_dict(evaluate_all(operands));
      case kAttribute:
        return read_attribute(evaluate(operands[0]), expression);
      case kItem:
        return read_item(expression);
      case kSlice:
        return read_slice(evaluate_all(operands));
      case kNot:
        return Value::of(!evaluate(operands[0]).is_true());
      case kAnd:
      case kOr: {
        Value left = evaluate(operands[0]);
        if (left.is_true() == (expression.kind == kOr)) return left;
        return evaluate(operands[1]);
      }
      case kBinary: {
        const Value left = charged(evaluate(operands[0]));
        return charged(apply_operator(expression.operators[0], left, charged(evaluate(operands[1]))));
      }
      case kComparison:
        return Value::of(compare(expression));
      case kConditional:
        return evaluate(operands[evaluate(operands[1]).is_true() ? 0 : 2]);
      default:
        return call(expression);
    }
  }

  bool compare(const Expression& chain) {
    Value left = charged(evaluate(chain.operands[0]));
    for (size_t i = 0; i < chain.operators.size(); ++i) {
      Value right = charged(evaluate(chain.operands[i + 1]));
      if (!apply_operator(chain.operators[i], left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Value make_dict(const Items& keys_and_values) {
    Entries entries;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) {
      budget_.spend(keys_and_values[i].extent().bytes * entries.size());
      entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
    }
    return Value::dict(entries);
  }

  Value read_attribute(const Value& object, const Expression& attribute) {
    if (find_method(object, attribute.name) != nullptr) {
      throw InputError("Stoker does not support the method `{}` without a call", attribute.name);
    }
    budget_.spend(attribute.name.size());
    return get_item(object, attribute.value, attribute.name);
  }

  Value read_item(const Expression& item) {
    const Value object = evaluate(item.operands[0]);
    const Value key = charged(evaluate(item.operands[1]));
    if (object.is<TracedText>()) budget_.spend(object.extent().bytes);
    // The name must outlive the result, so only a constant can give it.
    const auto* name = item.operands[1].value.get<TracedText>();
    return name != nullptr && name->size() > 0 ? get_item(object, key, name->bytes()) : get_item(object, key);
  }

  Value read_slice(const Items& operands) {
    const auto* list = operands[0].get<List>();
    budget_.spend(list == nullptr ? operands[0].extent().bytes : list->items.size() * sizeof(Value));
    return get_slice(operands[0], operands[1], operands[2], operands[3]);
  }

  Value call(const Expression& expression) {
    using enum Expression::Kind;
    const Value self = evaluate(expression.operands[0]);
    const Items arguments = evaluate_all(std::span(expression.operands).subspan(1));
    const auto run_builtin = [&](const Builtin* builtin, std::string_view kind, std::string_view name) {
      return require_builtin(builtin, kind, name).call(self, arguments, expression.keywords, budget_);
    };
    if (expression.kind == kFilter) return run_builtin(expression.builtin, "filter", expression.name);
    if (expression.kind == kTest) return run_builtin(expression.builtin, "test", expression.name);
    if (expression.kind == kMethod) {
      if (const Builtin* method = find_method(self, expression.name)) return run_builtin(method, "method", "");
      throw InputError("Stoker does not support the method `{}` of {}", expression.name, self.description());
    }
    if (const auto* macro = self.get<Macro>()) return call_macro(*macro->definition, arguments, expression.keywords);
    if (const auto* function = self.get<Function>()) return run_builtin(function->builtin, "function", "");
    const auto* undefined = self.get<Undefined>();
    if (undefined == nullptr) throw InputError("the template cannot call {}", self.description());
    if (undefined->name == "namespace") return make_namespace(arguments, expression.keywords);
    return run_builtin(nullptr, "function", undefined->name);
  }

  Value make_namespace(const Items& arguments, const std::vector<std::string>& keywords) {
    if (arguments.size() > keywords.size()) throw InputError("Stoker supports only keyword arguments of `namespace`");
    Entries& entries = namespaces_.emplace_front();
    for (size_t i = 0; i < keywords.size(); ++i) {
      budget_.spend(kItemBytes + keywords[i].size() * (i + 1));
      set_entry(entries, Value::string(keywords[i]), arguments[i]);
    }
    return Value::of(Namespace{&entries});
  }

  Value call_macro(const Statement& macro, const Items& arguments, const std::vector<std::string>& keywords) {
    const Variables::Scope scope(variables_, /*is_macro=*/true);
    const size_t positional = arguments.size() - keywords.size();
    size_t used = 0;
    for (size_t i = 0; 2 * i + 1 < macro.expressions.size(); ++i) {
      const Expression& parameter = macro.expressions[2 * i + 1];
      budget_.spend(parameter.name.size() * keywords.size());
      const size_t index =
          i < positional ? i : positional + (std::ranges::find(keywords, parameter.name) - keywords.begin());
      if (index < arguments.size()) ++used;
      assign(parameter, index < arguments.size() ? arguments[index] : evaluate(macro.expressions[2 * i + 2]));
    }
    if (used < arguments.size()) {
      throw InputError("the macro `{}` gets an argument that it has no parameter for", macro.expressions[0].name);
    }
    return capture(macro.blocks[0]);
  }

  Variables variables_;
  std::forward_list<Entries> namespaces_;
  Budget budget_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

TracedText run_program(const Program& program, std::vector<Value> globals, const std::string& place) {
  Interpreter interpreter(std::move(globals));
  try {
    TracedText out;
    interpreter.run(program.body, out);
    return out;
  } catch (const InputError& error) {
    throw InputError("{}, line {}: {}", place, interpreter.line(), error.what());
  }
}

}  // namespace stoker::jinja
