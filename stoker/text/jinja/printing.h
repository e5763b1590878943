#pragma once

#include <optional>
#include <string>

#include "stoker/text/jinja/value.h"

namespace stoker::jinja {

/// Appends the value as Python's `str` writes it. An undefined value writes nothing.
void print(const Value& value, TracedText& out);
/// Returns what `print` writes, as a string value.
Value to_string(const Value& value);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

/// Returns the value as `json.dumps` writes it.
TracedText to_json_text(const Value& value, const JsonStyle& style);

}  // namespace stoker::jinja
