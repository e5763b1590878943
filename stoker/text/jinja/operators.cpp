#include "stoker/text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "stoker/text/jinja/characters.h"
#include "stoker/text/jinja/limits.h"
#include "stoker/text/jinja/printing.h"

namespace stoker::jinja {
namespace {

bool is_less(const Value& left, const Value& right) {
  if (left.is<TracedText>()) return left.text().bytes() < right.text().bytes();
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  return left.number() < right.number();
}

bool is_member(const Value& item, const Value& container) {
  if (const auto* text = container.get<TracedText>()) {
    return find_substring(text->bytes(), item.text().bytes()) != std::string_view::npos;
  }
  if (const auto* dict = container.get<Dict>()) return find_entry(dict->entries, item) != nullptr;
  const auto list = container.iterate();
  return std::ranges::find(list->items, item) != list->items.end();
}

Value concatenate(const Value& left, const Value& right) {
  TracedText text;
  if (left.is<TracedText>() && right.is<TracedText>()) text.reserve(left.text().size() + right.text().size());
  print(left, text);
  print(right, text);
  return Value::string(std::move(text));
}

Value add_sequences(const Value& left, const Value& right) {
  if (left.is<TracedText>() && right.is<TracedText>()) return concatenate(left, right);
  const auto* first = left.get<List>();
  const auto* second = right.get<List>();
  if (first == nullptr || second == nullptr || first->type != second->type) {
    throw InputError("the template cannot add {} and {}", left.description(), right.description());
  }
  Items items = first->items;
  items.insert(items.end(), second->items.begin(), second->items.end());
  return Value::list(std::move(items), first->type);
}

Value repeat(const Value& sequence, int64_t times) {
  const size_t bytes = sequence.extent().bytes;
  const size_t count = bytes == 0 ? 0 : std::clamp<int64_t>(times, 0, kMaxBytes + 1);
  check_size(bytes * count);
  if (const auto* list = sequence.get<List>()) {
    Items items;
    for (size_t i = 0; i < count; ++i) items.insert(items.end(), list->items.begin(), list->items.end());
    return Value::list(std::move(items), list->type);
  }
  const TracedText& once = sequence.text();
  TracedText text;
  for (size_t i = 0; i < count; ++i) text.append(once);
  return Value::string(std::move(text));
}

int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (op == Operator::kAdd) {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (op == Operator::kSubtract) {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (op == Operator::kMultiply) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (op == Operator::kPower) {
    if (right < 0 || right > 63) throw InputError("Stoker supports `**` only with an exponent from 0 to 63");
    for (result = 1; right > 0 && !overflows; --right) overflows = __builtin_mul_overflow(result, left, &result);
  } else if (right == -1) {
    overflows = op == Operator::kFloorDivide && __builtin_sub_overflow(0, left, &result);
  } else {
    // C++ rounds a quotient towards zero, and Python rounds it down.
    const int64_t excess = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = op == Operator::kModulo ? left % right + excess * right : left / right - excess;
  }
  if (overflows) throw InputError("an integer does not fit in 64 bits");
  return result;
}

double float_arithmetic(Operator op, double left, double right) {
  if (op == Operator::kAdd) return left + right;
  if (op == Operator::kSubtract) return left - right;
  if (op == Operator::kMultiply) return left * right;
  if (op == Operator::kDivide) return left / right;
  throw InputError("Stoker does not support `**`, `//` and `%` on floats");
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) {
    if (op == Operator::kAdd) return add_sequences(left, right);
    if (op == Operator::kMultiply)
      return left.is_number() ? repeat(right, left.integer()) : repeat(left, right.integer());
    if (op == Operator::kModulo && left.is<TracedText>()) {
      throw InputError("Stoker does not support formatting a string with `%`");
    }
  }
  if (op >= Operator::kDivide && right.number() == 0) throw InputError("the template divides by zero");
  if (left.is_integer() && right.is_integer() && op != Operator::kDivide) {
    return Value::of(integer_arithmetic(op, left.integer(), right.integer()));
  }
  const double result = float_arithmetic(op, left.number(), right.number());
  if (!std::isfinite(result)) throw InputError("a float is too large");
  return Value::of(result);
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const Items& items = loop.list->items;
  const auto index = static_cast<int64_t>(loop.index);
  const int64_t size = std::ssize(items);
  if (name == "index0") return Value::of(index);
  if (name == "index") return Value::of(index + 1);
  if (name == "first") return Value::of(index == 0);
  if (name == "last") return Value::of(index == size - 1);
  if (name == "length") return Value::of(size);
  if (name == "revindex0") return Value::of(size - index - 1);
  if (name == "revindex") return Value::of(size - index);
  if (name == "previtem") return index > 0 ? items[index - 1] : Value::of(Undefined{"previtem"});
  if (name == "nextitem") return index < size - 1 ? items[index + 1] : Value::of(Undefined{"nextitem"});
  throw InputError("Stoker does not support `loop.{}`", name);
}

/// Returns the byte offset of each code point, and then the size of the text.
std::vector<uint32_t> code_point_offsets(std::string_view text) {
  std::vector<uint32_t> offsets{0};
  for (size_t at = 0; at < text.size(); offsets.push_back(static_cast<uint32_t>(at))) next_code_point(text, at);
  return offsets;
}

}  // namespace

Value apply_operator(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kEqual:
      return Value::of(left == right);
    case Operator::kNotEqual:
      return Value::of(left != right);
    case Operator::kLess:
      return Value::of(is_less(left, right));
    case Operator::kLessOrEqual:
      return Value::of(is_less(left, right) || left == right);
    case Operator::kGreater:
      return Value::of(!is_less(left, right) && left != right);
    case Operator::kGreaterOrEqual:
      return Value::of(!is_less(left, right));
    case Operator::kIn:
      return Value::of(is_member(left, right));
    case Operator::kNotIn:
      return Value::of(!is_member(left, right));
    case Operator::kConcatenate:
      return concatenate(left, right);
    default:
      return arithmetic(op, left, right);
  }
}

Value get_item(const Value& object, const Value& key, std::string_view name) {
  if (object.is<Undefined>()) throw InputError("the template reads from {}", object.description());
  if (const auto* loop = object.get<Loop>()) return loop_attribute(*loop, key.text().bytes());
  const Value* found = nullptr;
  if (const auto* dict = object.get<Dict>()) found = find_entry(dict->entries, key);
  if (const auto* space = object.get<Namespace>()) found = find_entry(*space->entries, key);
  if (found != nullptr) return *found;
  if (key.is_integer() && (object.is<List>() || object.is<TracedText>())) {
    const int64_t size = length_of(object);
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      if (const auto* list = object.get<List>()) return list->items[index];
      return get_slice(object, Value::of(index), Value::of(index + 1), {});
    }
  }
  return Value::of(Undefined{name});
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const auto* list = object.get<List>();
  if (list == nullptr && !object.is<TracedText>())
    throw InputError("the template cannot slice {}", object.description());
  const int64_t size = length_of(object);
  const int64_t stride = step.is_omitted() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) throw InputError("the step of a slice is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto place = [&](const Value& bound, int64_t omitted) {
    if (bound.is_omitted()) return omitted;
    return std::clamp(bound.integer() < 0 ? bound.integer() + size : bound.integer(), low, high);
  };
  const int64_t begin = place(start, stride > 0 ? low : high);
  const int64_t end = place(stop, stride > 0 ? high : low);
  if (list != nullptr) {
    Items items;
    for (int64_t i = begin; (end - i) * stride > 0; i += stride) items.push_back(list->items[i]);
    return Value::list(std::move(items), list->type);
  }
  const std::vector<uint32_t> offsets = code_point_offsets(object.text().bytes());
  if (stride == 1) return Value::string(object.text().slice(offsets[begin], offsets[std::max(begin, end)]));
  TracedText text;
  for (int64_t i = begin; (end - i) * stride > 0; i += stride) text.append(object.text(), offsets[i], offsets[i + 1]);
  return Value::string(std::move(text));
}

int64_t length_of(const Value& value) {
  if (const auto* text = value.get<TracedText>()) return static_cast<int64_t>(count_code_points(text->bytes()));
  if (const auto* list = value.get<List>()) return std::ssize(list->items);
  if (const auto* dict = value.get<Dict>()) return std::ssize(dict->entries);
  if (value.is<Undefined>()) return 0;
  throw InputError("{} has no length", value.description());
}

}  // namespace stoker::jinja
