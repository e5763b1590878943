#include "stoker/graph/frame.h"

namespace stoker::graph {
namespace {

/// Returns a copy of `tensor` with its dimensions in the same order in memory as the `strides` have.
at::Tensor ordered_by(const at::Tensor& tensor, const std::vector<int64_t>& strides) {
  std::vector<int64_t> order = Range{0, std::ssize(strides)}.numbers();
  std::ranges::stable_sort(order, std::greater(), [&](int64_t d) { return strides[static_cast<size_t>(d)]; });
  return at::empty_permuted(tensor.sizes(), order, tensor.options()).copy_(tensor);
}

}  // namespace

c10::IValue Frame::get(const Operand& operand, const c10::TypePtr& type) const {
  switch (operand.kind) {
    case Operand::Kind::kConstant:
      return coerce(operand.constant, type);
    case Operand::Kind::kValue:
      return coerce(values[operand.value], type);
    case Operand::Kind::kDevice:
      return options.device();
    case Operand::Kind::kFloatType:
      return options.dtype().toScalarType();
    case Operand::Kind::kList:
      break;
  }
  std::vector<c10::IValue> items;
  items.reserve(operand.items.size());
  for (const Operand& item : operand.items) items.push_back(item.is_value() ? values[item.value] : item.constant);
  return make_list(type, std::move(items));
}

bool Frame::may_change(ValueId id) const {
  const auto base = graph->mutated.find(id);
  const auto bound = bindings->find(base == graph->mutated.end() ? id : base->second);
  return bound == bindings->end() || bound->second.owner->is_training();
}

void Frame::set(ValueId id, c10::IValue value) {
  // Whether `reshape` makes a view or a copy depends on the strides, and a later change in place would show it.
  const auto base = graph->mutated.find(id);
  const bool keeps_strides = base != graph->mutated.end() && base->second == id;
  values[id] = keeps_strides ? ordered_by(value.toTensor(), (*graph)[id].strides) : std::move(value);
}

}  // namespace stoker::graph
