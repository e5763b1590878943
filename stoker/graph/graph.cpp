#include "stoker/graph/graph.h"

#include <ATen/ScalarOps.h>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker::graph {
namespace {

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

c10::TypePtr item_type_of(const c10::TypePtr& list) {
  return without_optional(list)->expectRef<c10::ListType>().getElementType();
}

Operand constant(c10::IValue value) { return {Operand::Kind::kConstant, std::move(value)}; }

/// Whether an argument that must be an enumeration is one. LibTorch would take any number for it unchecked.
bool suits_enumeration(const pt2::Argument& argument, const c10::Argument& formal) {
  using enum pt2::Argument::Kind;
  static const std::map<c10::TypeKind, pt2::Argument::Kind> kKinds{{c10::TypeKind::ScalarTypeType, kDtype},
                                                                   {c10::TypeKind::LayoutType, kLayout},
                                                                   {c10::TypeKind::MemoryFormatType, kMemoryFormat}};
  const auto needed = kKinds.find(without_optional(formal.real_type())->kind());
  return needed == kKinds.end() || argument.kind == needed->second || argument.kind == kNone;
}

template <class AnyOperand, class Visit>
void visit_values(AnyOperand& operand, const Visit& visit) {
  if (operand.is_value()) visit(operand.value);
  for (AnyOperand& item : operand.items) visit_values(item, visit);
}

}  // namespace

c10::IValue coerce(c10::IValue value, const c10::TypePtr& type) {
  if (!value.isScalar()) return value;
  const c10::TypeKind kind = without_optional(type)->kind();
  if (kind == c10::TypeKind::TensorType) return at::native::wrapped_scalar_tensor(value.toScalar());
  return kind == c10::TypeKind::FloatType ? c10::IValue(value.toScalar().toDouble()) : value;
}

c10::IValue make_list(const c10::TypePtr& list_type, std::vector<c10::IValue> items) {
  const c10::TypePtr type = item_type_of(list_type);
  const c10::impl::GenericList list(type);
  for (c10::IValue& item : items) {
    item = coerce(std::move(item), type);
    // The dispatcher trusts a list's type, and would reinterpret an item of another.
    TORCH_CHECK(item.type()->isSubtypeOf(*type), "a list of ", type->str(), " has an item of another type");
    list.push_back(std::move(item));
  }
  return list;
}

std::set<std::string> symbols_in(const pt2::Size& size) {
  std::set<std::string> symbols;
  const std::vector<std::string> parts = split(size.expression, '\'');
  for (size_t i = 1; i < parts.size(); i += 2) symbols.insert(parts[i]);
  return symbols;
}

const Operand* Node::find(std::string_view argument) const {
  const std::optional<int> index = op ? op->schema().argumentIndexWithName(argument) : std::nullopt;
  return index ? &operands[static_cast<size_t>(*index)] : nullptr;
}

const Operand& Node::operator[](std::string_view argument) const {
  static const Operand kNone;
  const Operand* found = find(argument);
  return found == nullptr ? kNone : *found;
}

std::vector<ValueId> Node::inputs() const {
  std::vector<ValueId> all;
  for (const Operand& operand : operands) visit_values(operand, [&](ValueId id) { all.push_back(id); });
  return all;
}

void Node::for_each_input(const std::function<void(ValueId&)>& visit) {
  for (Operand& operand : operands) visit_values(operand, visit);
}

Graph::Graph(pt2::Program program)
    : file(program.file),
      checksum(program.checksum),
      values(std::move(program.values)),
      inputs(program.inputs),
      outputs(program.outputs),
      upper_bounds(program.upper_bounds) {
  std::vector<ValueId> typed;
  for (const pt2::Stored& tensor : program.stored) {
    if (tensor.kind == pt2::Stored::Kind::kParameter) typed.push_back(tensor.value);
  }
  typed.insert(typed.end(), inputs.begin(), inputs.end());
  const auto first = std::ranges::find_if(typed, [&](ValueId id) { return at::isFloatingType(dtype(id)); });
  if (first != typed.end()) float_type = dtype(*first);

  for (const pt2::Node& saved : program.nodes) {
    try {
      nodes.push_back(bind(saved));
    } catch (const c10::Error& error) {
      refuse(saved.module, fmt::format("calls {:.100?} with wrong arguments ({}); export the model again", saved.target,
                                       error.what_without_backtrace()));
    }
  }
  load_tensors(program);
}

void Graph::load_tensors(pt2::Program& program) {
  std::map<std::string, ValueId> firsts;
  std::map<ValueId, ValueId> ties;
  for (const pt2::Stored& tensor : program.stored) {
    const pt2::Value& value = values[tensor.value];
    const std::vector<int64_t> shape = value.shape();
    std::string& bytes = program.storages.at(tensor.storage);
    const std::string identity = fmt::format("{} {} {} {} {} {}", tensor.storage, static_cast<int>(tensor.kind),
                                             tensor.offset, shape, value.strides, value.dtype);
    const auto [first, is_new] = firsts.emplace(identity, tensor.value);
    at::Tensor contents = at::empty(shape, dtype(tensor.value));
    if (is_new && contents.numel() > 0) {
      contents.copy_(at::from_blob(bytes.data() + tensor.offset * contents.element_size(), shape, value.strides,
                                   contents.options()));
    }
    if (!is_new) contents = stored[stored_places_.at(ties[tensor.value] = first->second)].contents;
    stored_places_.emplace(first->second, stored.size());
    // Nothing trains a parameter of integers, so it is treated as a buffer.
    const bool is_counter = tensor.kind == pt2::Stored::Kind::kParameter && !contents.is_floating_point();
    if (is_counter && tensor.requires_grad)
      refuse("", fmt::format("has the complex parameter {:.200?}; store it with view_as_real", tensor.name));
    stored.push_back({tensor.name, is_counter ? pt2::Stored::Kind::kBuffer : tensor.kind, first->second,
                      tensor.requires_grad, contents});
  }
  const auto tie = [&](ValueId& id) { id = ties.contains(id) ? ties[id] : id; };
  for (Node& node : nodes) node.for_each_input(tie);
  std::ranges::for_each(outputs, tie);
}

Operand Graph::convert(const pt2::Argument& argument, const c10::TypePtr& type) const {
  using enum pt2::Argument::Kind;
  switch (argument.kind) {
    case kNone:
      return {};
    case kValue:
      return {Operand::Kind::kValue, {}, static_cast<ValueId>(argument.integer)};
    case kDevice:
      return {Operand::Kind::kDevice};
    case kDtype:
      return argument.integer == static_cast<int64_t>(float_type) ? Operand{Operand::Kind::kFloatType}
                                                                  : constant(argument.integer);
    case kInteger:
    case kMemoryFormat:
    case kLayout:
      return constant(argument.integer);
    case kFloat:
      return constant(argument.number);
    case kBool:
      return constant(argument.integer != 0);
    case kText:
      return constant(argument.text);
    case kList:
      break;
  }
  Operand list{Operand::Kind::kList};
  std::vector<c10::IValue> constants;
  constants.reserve(argument.items.size());
  for (const pt2::Argument& item : argument.items)
    constants.push_back(list.items.emplace_back(convert(item, item_type_of(type))).constant);
  return std::ranges::all_of(list.items, &Operand::is_constant) ? constant(make_list(type, constants)) : list;
}

Node Graph::bind(const pt2::Node& saved) const {
  Node node{
      find_operator(saved.target), find_arithmetic(saved.target), saved.target, {}, saved.results, false, saved.module,
      saved.has_gradients,         saved.allows_autocast};
  if (node.arithmetic != nullptr) {
    TORCH_CHECK(saved.arguments.size() == node.arithmetic->arguments && node.results.size() == 1 && node.results[0],
                "their number is wrong");
    for (const auto& [name, argument] : saved.arguments)
      node.operands.push_back(convert(argument, c10::NumberType::get()));
    return node;
  }
  if (!node.op) {
    refuse(saved.module,
           fmt::format("calls {:.100?}, which Stoker does not run. It allows only known tensor mathematics, so "
                       "write that part with other operators",
                       saved.target));
  }
  const c10::FunctionSchema& schema = node.op->schema();
  node.name = split(saved.target, '.')[3];
  node.writes = schema.is_mutable();
  if (node.writes && !node.name.starts_with("__")) node.name.pop_back();
  size_t matched = 0;
  for (const c10::Argument& formal : schema.arguments()) {
    const auto given = std::ranges::find(saved.arguments, formal.name(), [](const auto& named) { return named.first; });
    const bool is_given = given != saved.arguments.end();
    matched += is_given ? 1 : 0;
    TORCH_CHECK(is_given || formal.default_value(), formal.name(), " is missing");
    TORCH_CHECK(!is_given || suits_enumeration(given->second, formal), formal.name(), " is of the wrong kind");
    Operand operand =
        is_given ? convert(given->second, formal.type()) : constant(formal.default_value().value_or(c10::IValue()));
    if (operand.constant.isInt() && formal.N())  // As in `stride=2`, one number may stand for a list.
      operand = constant(std::vector(static_cast<size_t>(formal.N().value_or(1)), operand.constant.toInt()));
    if (formal.name() == "pin_memory") operand = {};
    node.operands.push_back(std::move(operand));
  }
  TORCH_CHECK(matched == saved.arguments.size(), "an argument is unknown");
  TORCH_CHECK(!node.writes || (node.operands[0].is_value() && node.results.size() == 1), "it has no tensor to change");
  return node;
}

int64_t Graph::float_rank(const Operand& operand) const {
  const bool is_float = operand.is_value() && values[operand.value].kind == pt2::Value::Kind::kTensor &&
                        dtype(operand.value) == float_type;
  return is_float ? std::ssize(values[operand.value].sizes) : -1;
}

bool Graph::are_alike(ValueId a, ValueId b) const {
  return dtype(a) == dtype(b) &&
         std::ranges::equal(values[a].sizes, values[b].sizes, [](const pt2::Size& x, const pt2::Size& y) {
           return x.example == y.example && x.expression == y.expression;
         });
}

std::optional<int64_t> Graph::batch_dimension(ValueId id) const {
  for (int64_t dimension = 0; const pt2::Size& size : values[id].sizes) {
    for (const ValueId input : inputs) {
      for (const std::string& symbol :
           values[input].sizes.empty() ? std::set<std::string>() : symbols_in(values[input].sizes[0])) {
        if (symbols_in(size).contains(symbol)) return dimension;
      }
    }
    ++dimension;
  }
  return std::nullopt;
}

const StoredTensor* Graph::find_stored(ValueId id) const {
  const auto found = stored_places_.find(id);
  return found == stored_places_.end() ? nullptr : &stored[found->second];
}

bool Graph::is_parameter(const Operand& operand) const {
  const StoredTensor* tensor = float_rank(operand) >= 0 ? find_stored(operand.value) : nullptr;
  return tensor != nullptr && tensor->kind == pt2::Stored::Kind::kParameter;
}

void Graph::refuse(const std::string& module, std::string_view problem) const {
  throw InputError("{}: {} {}", file, module.empty() ? "the top module" : fmt::format("the module {:.200?}", module),
                   problem);
}

}  // namespace stoker::graph
