#include "stoker/text/jinja/printing.h"

#include <unicode/uchar.h>
#include <unicode/utf16.h>

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/text/jinja/characters.h"

namespace stoker::jinja {
namespace {

/// Returns the escape sequence of a code point, or nothing if the code point stands for itself.
using Escape = std::function<std::string(char32_t)>;

void print_quoted(const TracedText& text, char quote, const Escape& escape, TracedText& out) {
  out.append(std::string_view(&quote, 1));
  out.append(text.transformed([&](std::string_view bytes) {
    std::string escaped;
    for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end) {
      const char32_t code_point = next_code_point(bytes, end);
      if (const size_t i = std::string_view("\n\r\t").find(bytes[begin]); i != std::string_view::npos) {
        escaped += {'\\', "nrt"[i]};
      } else if (bytes[begin] == quote || bytes[begin] == '\\') {
        escaped += {'\\', bytes[begin]};
      } else {
        const std::string sequence = escape(code_point);
        escaped += sequence.empty() ? bytes.substr(begin, end - begin) : sequence;
      }
    }
    return escaped;
  }));
  out.append(std::string_view(&quote, 1));
}

std::string python_escape(uint32_t code_point) {
  if (code_point == ' ' || (U_GET_GC_MASK(code_point) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0) return "";
  if (code_point < 0x100) return fmt::format("\\x{:02x}", code_point);
  return code_point < 0x10000 ? fmt::format("\\u{:04x}", code_point) : fmt::format("\\U{:08x}", code_point);
}

std::string json_escape(uint32_t code_point, bool ensure_ascii) {
  if (code_point == '\b') return "\\b";
  if (code_point == '\f') return "\\f";
  if (code_point >= ' ' && (code_point < 0x7f || !ensure_ascii)) return "";
  if (code_point < 0x10000) return fmt::format("\\u{:04x}", code_point);
  return fmt::format("\\u{:04x}\\u{:04x}", uint32_t{U16_LEAD(code_point)}, uint32_t{U16_TRAIL(code_point)});
}

/// Appends the value as Python's `repr` writes it.
void print_repr(const Value& value, TracedText& out) {
  if (const auto* text = value.get<TracedText>()) {
    const auto has = [&](char c) { return text->bytes().find(c) != std::string::npos; };
    print_quoted(*text, has('\'') && !has('"') ? '"' : '\'', python_escape, out);
  } else if (value.is<Undefined>()) {
    out.append("Undefined");
  } else {
    print(value, out);
  }
}

void print_list(const List& list, TracedText& out) {
  if (list.type > ListType::kTuple) throw InputError("Stoker does not support printing a generator, a range or a view");
  const bool is_tuple = list.type == ListType::kTuple;
  out.append(is_tuple ? "(" : "[");
  for (const Value& item : list.items) {
    if (&item != list.items.data()) out.append(", ");
    print_repr(item, out);
  }
  if (is_tuple && list.items.size() == 1) out.append(",");
  out.append(is_tuple ? ")" : "]");
}

void print_dict(const Dict& dict, TracedText& out) {
  out.append("{");
  for (const auto& entry : dict.entries) {
    if (&entry != dict.entries.data()) out.append(", ");
    print_repr(entry.first, out);
    out.append(": ");
    print_repr(entry.second, out);
  }
  out.append("}");
}

struct JsonPrinter {
  const JsonStyle& style;
  TracedText out;

  void write(const Value& value, int level) {
    if (const auto* text = value.get<TracedText>()) {
      print_quoted(*text, '"', [&](char32_t c) { return json_escape(c, style.ensure_ascii); }, out);
    } else if (value.is<bool>()) {
      out.append(value.is_true() ? "true" : "false");
    } else if (value.is_number()) {
      print(value, out);
    } else if (value.is<None>()) {
      out.append("null");
    } else if (const auto* list = value.get<List>(); list != nullptr && list->type <= ListType::kTuple) {
      write_all("[]", list->items.size(), level, [&](size_t i) { write(list->items[i], level + 1); });
    } else if (const auto* dict = value.get<Dict>()) {
      write_object(dict->entries, level);
    } else {
      throw InputError("`tojson` cannot write {}", value.description());
    }
  }

  void write_object(Entries entries, int level) {
    if (style.sort_keys) {
      std::ranges::sort(entries, {}, [](const auto& entry) -> const auto& { return entry.first.text().bytes(); });
    }
    write_all("{}", entries.size(), level, [&](size_t i) {
      const auto& [key, value] = entries[i];
      write(key.is<TracedText>() ? key : Value::string(to_json_text(key, {})), level);
      out.append(style.key_separator);
      write(value, level + 1);
    });
  }

  void write_all(std::string_view brackets, size_t count, int level, const std::function<void(size_t)>& write_item) {
    out.append(brackets.substr(0, 1));
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out.append(style.item_separator);
      start_line(level + 1);
      write_item(i);
    }
    if (count > 0) start_line(level);
    out.append(brackets.substr(1));
  }

  void start_line(int level) {
    if (!style.indent) return;
    out.append("\n");
    for (int i = 0; i < level; ++i) out.append(*style.indent);
  }
};

}  // namespace

void print(const Value& value, TracedText& out) {
  if (const auto* text = value.get<TracedText>()) {
    out.append(*text);
  } else if (value.is<bool>()) {
    out.append(value.is_true() ? "True" : "False");
  } else if (value.is<int64_t>()) {
    out.append(std::to_string(value.integer()));
  } else if (value.is<double>()) {
    const std::string digits = fmt::format("{}", value.number());
    out.append(digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits);
  } else if (value.is<None>()) {
    out.append("None");
  } else if (const auto* list = value.get<List>()) {
    print_list(*list, out);
  } else if (const auto* dict = value.get<Dict>()) {
    print_dict(*dict, out);
  } else if (!value.is<Undefined>()) {
    throw InputError("Stoker does not support printing {}", value.description());
  }
}

Value to_string(const Value& value) {
  if (value.is<TracedText>()) return value;
  TracedText text;
  print(value, text);
  return Value::string(std::move(text));
}

TracedText to_json_text(const Value& value, const JsonStyle& style) {
  JsonPrinter printer{style, {}};
  printer.write(value, 0);
  return std::move(printer.out);
}

}  // namespace stoker::jinja
