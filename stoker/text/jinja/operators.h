#pragma once

#include <cstdint>

#include "stoker/text/jinja/value.h"

namespace stoker::jinja {

enum class Operator : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
  kAdd,
  kSubtract,
  kConcatenate,
  kMultiply,
  kPower,
  kDivide,
  kFloorDivide,
  kModulo,
};

/// Applies a binary operator as Python does, except that an integer must fit in 64 bits and a float must be finite.
Value apply_operator(Operator op, const Value& left, const Value& right);

/// Returns `object.key` or `object[key]`. A missing item is undefined, and errors then refer to it as `name`.
Value get_item(const Value& object, const Value& key, std::string_view name = "item");

/// Returns `object[start:stop:step]` of a list or a string.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

/// Returns the number of a list's items, a dictionary's keys or a string's code points.
int64_t length_of(const Value& value);

}  // namespace stoker::jinja
