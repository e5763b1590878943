#pragma once

#include <set>

#include "stoker/formats/pt2.h"
#include "stoker/graph/operators.h"
#include "stoker/runtime/tensors.h"

namespace stoker::graph {

using pt2::ValueId;

/// An argument of a node, in the form that its operator takes.
struct Operand {
  /// `kDevice` and `kFloatType` stand for the run's device and for the type of its master weights.
  enum class Kind : uint8_t { kConstant, kValue, kList, kDevice, kFloatType };

  Kind kind = Kind::kConstant;
  c10::IValue constant;
  ValueId value = 0;
  std::vector<Operand> items;  ///< The items of a list that has values in it.

  bool is_value() const { return kind == Kind::kValue; }
  bool is_constant() const { return kind == Kind::kConstant; }
  bool is_none() const { return is_constant() && constant.isNone(); }
};

/// One call of an operator, with all of its arguments.
struct Node {
  std::optional<c10::OperatorHandle> op;
  const Arithmetic* arithmetic = nullptr;  ///< It is set if `op` is not.
  std::string name;                        ///< The operator's name, without the underscore of an in-place one.
  std::vector<Operand> operands;           ///< In the order of the operator's schema.
  std::vector<std::optional<ValueId>> results;
  bool writes = false;  ///< Whether it changes its first operand in place, and something else may see that.
  std::string module;
  bool has_gradients = true;
  bool allows_autocast = true;

  /// Returns the operand that the schema calls `argument`, or null if there is none.
  const Operand* find(std::string_view argument) const;
  /// Does the same, but returns None for a missing one.
  const Operand& operator[](std::string_view argument) const;
  /// Returns the values among the operands.
  std::vector<ValueId> inputs() const;
  /// Whether the node has one result, and no side effect or special mode, so that it can be replaced or fused.
  bool is_plain() const {
    return op && !writes && has_gradients && allows_autocast && results.size() == 1 && results[0];
  }
  ValueId result() const { return results.at(0).value_or(0); }
  /// Calls `visit` with a reference to each `ValueId` among the operands.
  void for_each_input(const std::function<void(ValueId&)>& visit);
};

/// A tensor that the archive holds.
struct StoredTensor {
  std::string name;
  pt2::Stored::Kind kind;
  ValueId value;  ///< Tied tensors have the same one.
  bool requires_grad;
  at::Tensor contents;
};

/// An exported program whose nodes are bound to LibTorch's operators.
struct Graph {
  /// Throws an `InputError` if the program uses an operator that is not allowed.
  explicit Graph(pt2::Program program);

  const pt2::Value& operator[](ValueId id) const { return values[id]; }
  at::ScalarType dtype(ValueId id) const { return static_cast<at::ScalarType>(values[id].dtype); }
  /// Returns the operand's number of dimensions, or -1 unless it is a tensor of `float_type`.
  int64_t float_rank(const Operand& operand) const;
  /// Whether the tensors have the same type, and the same shape for all inputs.
  bool are_alike(ValueId a, ValueId b) const;
  /// Returns the first dimension of a tensor that grows with the batch size.
  std::optional<int64_t> batch_dimension(ValueId id) const;
  /// Returns the stored tensor that a value is, or null.
  const StoredTensor* find_stored(ValueId id) const;
  bool is_parameter(const Operand& operand) const;
  /// Throws an `InputError` that names the file and the node's module. `problem` starts with a verb.
  [[noreturn]] void refuse(const std::string& module, std::string_view problem) const;

  std::string file;
  std::string checksum;
  std::vector<pt2::Value> values;
  std::vector<Node> nodes;
  std::vector<StoredTensor> stored;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::map<std::string, int64_t> upper_bounds;
  at::ScalarType float_type = at::kFloat;  ///< The type in which the module was exported.
  /// For each value, the first of those that may share its memory, if any of them is changed in place; see `simplify`.
  std::map<ValueId, ValueId> mutated;

 private:
  Node bind(const pt2::Node& saved) const;
  Operand convert(const pt2::Argument& argument, const c10::TypePtr& type) const;
  void load_tensors(pt2::Program& program);

  std::map<ValueId, size_t> stored_places_;
};

/// Returns the symbols in a dynamic size, such as "s77".
std::set<std::string> symbols_in(const pt2::Size& size);

/// Returns a list of `items` that have the given type, in the form that the dispatcher takes.
c10::IValue make_list(const c10::TypePtr& list_type, std::vector<c10::IValue> items);
/// Converts a number to a type of a schema: to a tensor, as Python's `x + 1` does, or from an integer to a float.
c10::IValue coerce(c10::IValue value, const c10::TypePtr& type);

}  // namespace stoker::graph
