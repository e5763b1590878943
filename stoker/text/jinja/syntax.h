#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "stoker/text/jinja/operators.h"
#include "stoker/text/jinja/value.h"

namespace stoker::jinja {

struct Expression {
  /// The comments show the order of the operands `a`, `b` and so on.
  enum class Kind : uint8_t {
    kConstant,     ///< `value`
    kVariable,     ///< `name`, which has the number `slot`
    kList,         ///< `[a, b]`
    kTuple,        ///< `(a, b)`
    kDict,         ///< `{a: b, c: d}`
    kAttribute,    ///< `a.name`, whose `value` is the name as a string
    kItem,         ///< `a[b]`
    kSlice,        ///< `a[b:c:d]`
    kNot,          ///< `not a`
    kAnd,          ///< `a and b`
    kOr,           ///< `a or b`
    kBinary,       ///< `a + b`, with one of `operators`
    kComparison,   ///< `a < b < c`, with one of `operators` for each pair
    kConditional,  ///< `a if b else c`
    kCall,         ///< `a(b, c)`
    kMethod,       ///< `a.name(b, c)`
    kFilter,       ///< `a | name(b, c)`
    kTest,         ///< `a is name(b, c)`
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  std::vector<Expression> operands;
  /// The names of a call's last operands, which are its keyword arguments.
  std::vector<std::string> keywords;
  std::string name;
  Value value;
  size_t slot = 0;
  std::vector<Operator> operators;
  /// The filter or the test. It is null if Stoker has none of that name.
  const Builtin* builtin = nullptr;
  /// The number of levels in this tree.
  int height = 1;
};

using Block = std::vector<Statement>;

struct Statement {
  /// The comments show the order of the expressions `a`, `b`, `c` and the blocks `A`, `B`, `C`.
  enum class Kind : uint8_t {
    kPrint,     ///< `{{ a }}`, or text outside the tags
    kIf,        ///< `if a` A `elif b` B `else` C
    kFor,       ///< `for a in b if c` A `else` B
    kSet,       ///< `set a = b`
    kSetBlock,  ///< `set a` A
    kMacro,     ///< `macro a(b=c, d=e)` A, where a parameter without a default has an undefined one
    kScope,     ///< `generation` A
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

/// A parsed template.
struct Program {
  Block body;
  /// The number of each variable's name. `loop` always has the number `kLoopSlot`.
  std::map<std::string, size_t, std::less<>> slots{{"loop", kLoopSlot}};

  static constexpr size_t kLoopSlot = 0;
};

}  // namespace stoker::jinja
