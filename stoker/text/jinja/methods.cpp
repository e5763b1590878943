// The methods of Python's strings and dictionaries.
#include <set>

#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/characters.h"

namespace stoker::jinja {
namespace {

/// Returns where the text starts and ends without the leading and the trailing code points that `characters` lists.
std::pair<size_t, size_t> stripped_bounds(std::string_view text, const Value& characters) {
  if (characters.is_omitted()) return {skip_white_space(text, 0), size_without_trailing_space(text)};
  std::set<char32_t> stripped;
  const std::string& listed = characters.text().bytes();
  for (size_t at = 0; at < listed.size();) stripped.insert(next_code_point(listed, at));
  size_t begin = text.size();
  size_t end = 0;
  for (size_t at = 0, next = 0; at < text.size(); at = next) {
    if (stripped.contains(next_code_point(text, next))) continue;
    begin = std::min(begin, at);
    end = next;
  }
  return {begin, end};
}

template <bool kLeft, bool kRight>
Value strip_string(const Call& call) {
  const TracedText& text = call.self.text();
  const auto [first, last] = stripped_bounds(text.bytes(), call[0]);
  const size_t begin = kLeft ? first : 0;
  const size_t end = std::max(begin, kRight ? last : text.size());
  return end - begin == text.size() ? call.self : Value::string(text.slice(begin, end));
}

/// Returns how often `split` or `replace` may match. A negative count means no limit.
size_t most_matches(const Value& count) { return static_cast<size_t>(count.is_omitted() ? -1 : count.integer()); }

Value split_at_white_space(const TracedText& text, size_t most) {
  const std::string& bytes = text.bytes();
  Items parts;
  for (size_t begin = skip_white_space(bytes, 0); begin < bytes.size();) {
    size_t end = parts.size() < most ? begin : bytes.size();
    for (size_t next = end; next < bytes.size() && !is_white_space(next_code_point(bytes, next));) end = next;
    parts.push_back(Value::string(text.slice(begin, end)));
    check_size(parts.size() * kItemBytes);
    begin = skip_white_space(bytes, end);
  }
  return Value::list(std::move(parts));
}

Value split_string(const Call& call) {
  const TracedText& text = call.self.text();
  const size_t most = most_matches(call[1]);
  if (call[0].is_omitted()) return split_at_white_space(text, most);
  const std::string& separator = call[0].text().bytes();
  if (separator.empty()) throw InputError("the separator of `split` is empty");
  Items parts;
  size_t begin = 0;
  while (parts.size() < most) {
    const size_t end = find_substring(text.bytes(), separator, begin);
    if (end == std::string_view::npos) break;
    parts.push_back(Value::string(text.slice(begin, end)));
    check_size(parts.size() * kItemBytes);
    begin = end + separator.size();
  }
  parts.push_back(Value::string(text.slice(begin, text.size())));
  return Value::list(std::move(parts));
}

Value replace_in_string(const Call& call) {
  const TracedText& text = call.self.text();
  const std::string& old = call[0].text().bytes();
  const TracedText& replacement = call[1].text();
  if (old.empty()) throw InputError("Stoker does not support replacing an empty string");
  TracedText result;
  size_t begin = 0;
  for (size_t left = most_matches(call[2]); left > 0; --left) {
    const size_t end = find_substring(text.bytes(), old, begin);
    if (end == std::string_view::npos) break;
    call.budget.spend();
    result.append(text, begin, end);
    result.append(replacement);
    begin = end + old.size();
  }
  result.append(text, begin, text.size());
  return Value::string(std::move(result));
}

template <bool kAtStart>
Value has_affix(const Call& call) {
  const std::string& text = call.self.text().bytes();
  const auto matches = [&](const Value& affix) {
    return kAtStart ? text.starts_with(affix.text().bytes()) : text.ends_with(affix.text().bytes());
  };
  const auto* choices = call[0].get<List>();
  return Value::of(choices == nullptr ? matches(call[0]) : std::ranges::any_of(choices->items, matches));
}

Value find_in_string(const Call& call) {
  const std::string_view text = call.self.text().bytes();
  const size_t at = find_substring(text, call[0].text().bytes());
  return Value::of(at == std::string_view::npos ? -1 : static_cast<int64_t>(count_code_points(text.substr(0, at))));
}

Value capitalize_string(const Call& call) {
  const TracedText& text = call.self.text();
  size_t first = 0;
  if (text.size() > 0) next_code_point(text.bytes(), first);
  TracedText result = text.slice(0, first).transformed(to_title_case);
  result.append(text.slice(first, text.size()).transformed(to_lower_case));
  return Value::string(std::move(result));
}

Value join_strings(const Call& call) {
  const auto list = call[0].iterate();
  TracedText result;
  for (const Value& item : list->items) {
    call.budget.spend();
    if (&item != list->items.data()) result.append(call.self.text());
    result.append(item.text());
  }
  return Value::string(std::move(result));
}

constexpr auto kStringMethods = std::to_array<Builtin>({
    {"strip", {"chars"}, strip_string<true, true>},
    {"lstrip", {"chars"}, strip_string<true, false>},
    {"rstrip", {"chars"}, strip_string<false, true>},
    {"startswith", {"prefix"}, has_affix<true>},
    {"endswith", {"suffix"}, has_affix<false>},
    {"split", {"sep", "maxsplit"}, split_string},
    {"replace", {"old", "new", "count"}, replace_in_string},
    {"find", {"sub"}, find_in_string},
    {"join", {"iterable"}, join_strings},
    {"capitalize", {}, capitalize_string},
    {"upper", {}, [](const Call& call) { return Value::string(call.self.text().transformed(to_upper_case)); }},
    {"lower", {}, [](const Call& call) { return Value::string(call.self.text().transformed(to_lower_case)); }},
});

Value get_from_dict(const Call& call) {
  if (const Value* found = find_entry(call.self.get<Dict>()->entries, call[0])) return *found;
  return call[1].is_omitted() ? Value::of(None{}) : call[1];
}

Value dict_items(const Call& call) {
  Items items;
  for (const auto& [key, value] : call.self.get<Dict>()->entries) {
    items.push_back(Value::list({key, value}, ListType::kTuple));
  }
  return Value::list(std::move(items), ListType::kView);
}

Value dict_values(const Call& call) {
  Items items;
  for (const auto& entry : call.self.get<Dict>()->entries) items.push_back(entry.second);
  return Value::list(std::move(items), ListType::kView);
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"get", {"key", "default"}, get_from_dict},
    {"items", {}, dict_items},
    {"keys", {}, [](const Call& call) { return Value::list(call.self.iterate()->items, ListType::kView); }},
    {"values", {}, dict_values},
});

}  // namespace

const Builtin* find_method(const Value& self, std::string_view name) {
  if (self.is<TracedText>()) return find_builtin(kStringMethods, name);
  return self.is<Dict>() ? find_builtin(kDictMethods, name) : nullptr;
}

}  // namespace stoker::jinja
