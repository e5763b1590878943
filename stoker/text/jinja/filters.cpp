// Jinja's filters, as in `text | trim`, with transformers' version of `tojson`.
#include <charconv>
#include <cmath>

#include "stoker/base/text.h"
#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/operators.h"
#include "stoker/text/jinja/printing.h"

namespace stoker::jinja {
namespace {

/// Converts the value to a string, and runs that string's method with the call's arguments.
Value run_string_method(const Call& call, std::string_view name) {
  const Value text = to_string(call.self);
  return find_method(text, name)->run({text, call.arguments, call.budget});
}

Value replace_filter(const Call& call) {
  return run_string_method({call.self, {to_string(call[0]), to_string(call[1]), call[2]}, call.budget}, "replace");
}

Value default_filter(const Call& call) {
  if (!call.self.is<Undefined>() && (!call[1].is_true() || call.self.is_true())) return call.self;
  return call[0].is_omitted() && !call[0].is<None>() ? Value::string("") : call[0];
}

/// Returns the number that a value is or spells.
std::optional<double> convert_to_number(const Value& value) {
  if (value.is_number() || value.is<Undefined>()) return value.number();
  return value.is<TracedText>() ? parse_number(trim(value.text().bytes())) : std::nullopt;
}

Value float_filter(const Call& call) {
  if (const auto real = convert_to_number(call.self)) return Value::of(*real);
  return call[0].is<Undefined>() ? Value::of(0.0) : call[0];
}

Value int_filter(const Call& call) {
  if (call.self.is_integer()) return Value::of(call.self.integer());
  const auto real = convert_to_number(call.self);
  if (!real) return call[0].is<Undefined>() ? Value::of<int64_t>(0) : call[0];
  if (std::abs(*real) >= 0x1p53) throw InputError("Stoker does not support `int` of a number as large as {}", *real);
  return Value::of(static_cast<int64_t>(*real));
}

Value tojson_filter(const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].is_true(), .sort_keys = call[3].is_true()};
  if (!call[1].is_omitted()) {
    const Value indent =
        call[1].is_integer() ? apply_operator(Operator::kMultiply, Value::string(" "), call[1]) : call[1];
    call.budget.spend(indent.text().size());
    style.indent = indent.text().bytes();
    style.item_separator = ",";
  }
  if (!call[2].is_omitted()) {
    style.item_separator = get_item(call[2], Value::of<int64_t>(0)).text().bytes();
    style.key_separator = get_item(call[2], Value::of<int64_t>(1)).text().bytes();
  }
  return Value::string(to_json_text(call.self, style));
}

/// Returns the items that a filter works on, and counts the work of making them.
Items filter_items(const Call& call) {
  const auto list = call.self.iterate();
  call.budget.spend(list->extent.bytes);
  return list->items;
}

/// Follows a path such as "function.name" from an item. Without a path, it returns the item.
Value follow_attribute(Value item, const Value& path, Budget& budget) {
  if (path.is_omitted()) return item;
  budget.spend(item.extent().bytes + path.extent().bytes);
  if (!path.is<TracedText>()) return get_item(item, path);
  if (path.text().size() > 256) throw InputError("the name of an attribute is longer than 256 bytes");
  for (const std::string& part : split(path.text().bytes(), '.')) {
    int64_t index = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
    const bool is_index = error == std::errc() && end == part.data() + part.size() && index >= 0;
    item = get_item(item, is_index ? Value::of(index) : Value::string(part), "attribute");
  }
  return item;
}

Value join_filter(const Call& call) {
  const Value separator = to_string(call[0]);
  const Items items = filter_items(call);
  TracedText text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(separator.text());
    print(follow_attribute(item, call[1], call.budget), text);
  }
  return Value::string(std::move(text));
}

/// Returns the arguments that `map` or `select` passes on: the `count` from `first` on, without those left out.
std::span<const Value> passed_on(const Call& call, size_t first, size_t count) {
  while (count > 0 && call[first + count - 1].is_omitted() && !call[first + count - 1].is<None>()) --count;
  return std::span(call.arguments).subspan(first, count);
}

Value map_filter(const Call& call) {
  if (call[0].is_omitted() == call[3].is_omitted()) {
    throw InputError("`map` needs either an `attribute`, or a filter with at most two arguments");
  }
  Items items = call.self.is_true() ? filter_items(call) : Items();
  for (Value& item : items) {
    if (!call[0].is_omitted()) {
      const std::string& name = call[0].text().bytes();
      // Each level of `map('map', ...)` passes on one argument less, so this recursion is shallow.
      item = require_builtin(find_filter(name), "filter", name).call(item, passed_on(call, 1, 2), {}, call.budget);
    } else {
      item = follow_attribute(item, call[3], call.budget);
      if (item.is<Undefined>() && !call[4].is_omitted()) item = call[4];
    }
  }
  return Value::list(std::move(items), ListType::kGenerator);
}

template <bool kKeeps, bool kByAttribute>
Value select_filter(const Call& call) {
  constexpr size_t kTest = kByAttribute ? 1 : 0;
  Items items = call.self.is_true() ? filter_items(call) : Items();
  std::erase_if(items, [&](const Value& item) {
    const Value subject = kByAttribute ? follow_attribute(item, call[0], call.budget) : item;
    if (call[kTest].is_omitted()) return subject.is_true() != kKeeps;
    const std::string& name = call[kTest].text().bytes();
    const Builtin& test = require_builtin(find_test(name), "test", name);
    return test.call(subject, passed_on(call, kTest + 1, 1), {}, call.budget).is_true() != kKeeps;
  });
  return Value::list(std::move(items), ListType::kGenerator);
}

Value sort_items(const Items& items, const Value& attribute, bool is_case_sensitive, bool reverses, Budget& budget) {
  Entries keyed;
  for (const Value& item : items) {
    const Value key = follow_attribute(item, attribute, budget);
    const bool folds = key.is<TracedText>() && !is_case_sensitive;
    keyed.emplace_back(folds ? run_string_method({key, {}, budget}, "lower") : key, item);
  }
  std::ranges::stable_sort(keyed, [&](const auto& left, const auto& right) {
    budget.spend(left.first.extent().bytes);
    return apply_operator(reverses ? Operator::kGreater : Operator::kLess, left.first, right.first).is_true();
  });
  Items sorted;
  for (const auto& entry : keyed) sorted.push_back(entry.second);
  return Value::list(std::move(sorted));
}

Value sort_filter(const Call& call) {
  return sort_items(filter_items(call), call[2], call[1].is_true(), call[0].is_true(), call.budget);
}

Value items_filter(const Call& call) {
  if (call.self.is<Undefined>()) return Value::list({}, ListType::kGenerator);
  if (!call.self.is<Dict>())
    throw InputError("the template needs a dictionary here, but has {}", call.self.description());
  return Value::list(find_method(call.self, "items")->run(call).iterate()->items, ListType::kGenerator);
}

Value dictsort_filter(const Call& call) {
  return sort_items(items_filter(call).iterate()->items, Value::of<int64_t>(0), call[0].is_true(), false, call.budget);
}

Value reverse_filter(const Call& call) {
  if (call.self.is<TracedText>()) return get_slice(call.self, {}, {}, Value::of<int64_t>(-1));
  Items items = filter_items(call);
  std::ranges::reverse(items);
  return Value::list(std::move(items), ListType::kGenerator);
}

template <int64_t kIndex>
Value item_filter(const Call& call) {
  return get_item(Value::list(filter_items(call)), Value::of(kIndex));
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"trim", {"chars"}, [](const Call& call) { return run_string_method(call, "strip"); }},
    {"upper", {}, [](const Call& call) { return run_string_method(call, "upper"); }},
    {"lower", {}, [](const Call& call) { return run_string_method(call, "lower"); }},
    {"capitalize", {}, [](const Call& call) { return run_string_method(call, "capitalize"); }},
    {"replace", {"old", "new", "count"}, replace_filter},
    {"string", {}, [](const Call& call) { return to_string(call.self); }},
    {"safe", {}, [](const Call& call) { return to_string(call.self); }},
    {"float", {"default"}, float_filter},
    {"int", {"default"}, int_filter},
    {"tojson", {"ensure_ascii", "indent", "separators", "sort_keys"}, tojson_filter},
    {"default", {"default_value", "boolean"}, default_filter},
    {"length", {}, [](const Call& call) { return Value::of(length_of(call.self)); }},
    {"count", {}, [](const Call& call) { return Value::of(length_of(call.self)); }},
    {"list", {}, [](const Call& call) { return Value::list(filter_items(call)); }},
    {"first", {}, item_filter<0>},
    {"last", {}, item_filter<-1>},
    {"reverse", {}, reverse_filter},
    {"join", {"d", "attribute"}, join_filter},
    {"items", {}, items_filter},
    {"sort", {"reverse", "case_sensitive", "attribute"}, sort_filter},
    {"dictsort", {"case_sensitive"}, dictsort_filter},
    {"map", {"filter", "first argument", "second argument", "attribute", "default"}, map_filter},
    {"select", {"test", "argument"}, select_filter<true, false>},
    {"reject", {"test", "argument"}, select_filter<false, false>},
    {"selectattr", {"attribute", "test", "argument"}, select_filter<true, true>},
    {"rejectattr", {"attribute", "test", "argument"}, select_filter<false, true>},
});

}  // namespace

const Builtin* find_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace stoker::jinja
