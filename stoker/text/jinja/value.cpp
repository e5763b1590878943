#include "stoker/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "stoker/text/jinja/characters.h"
#include "stoker/text/jinja/limits.h"

namespace stoker::jinja {
namespace {

void add_to_extent(Extent& extent, const Value& item) {
  const Extent inner = item.extent();
  extent = {extent.bytes + kItemBytes + inner.bytes, std::max(extent.depth, inner.depth + 1)};
  check_size(extent.bytes);
  if (extent.depth > kMaxNesting) throw InputError("a value is nested more than {} levels deep", kMaxNesting);
}

bool have_same_entries(const Entries& left, const Entries& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const auto& entry) {
           const Value* other = find_entry(right, entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value Value::string(TracedText text) { return of(std::make_shared<const TracedText>(std::move(text))); }

Value Value::string(std::string_view text) { return string(TracedText(std::string(text))); }

Value Value::list(Items items, ListType type) {
  Extent extent;
  for (const Value& item : items) add_to_extent(extent, item);
  return of(std::make_shared<const List>(List{std::move(items), type, extent}));
}

Value Value::dict(const Entries& entries) {
  Dict dict;
  dict.entries.reserve(entries.size());
  for (const auto& [key, value] : entries) {
    add_to_extent(dict.extent, key);
    add_to_extent(dict.extent, value);
    if (key.extent().depth > 0) throw InputError("{} cannot be the key of a dictionary", key.description());
    set_entry(dict.entries, key, value);
  }
  return of(std::make_shared<const Dict>(std::move(dict)));
}

bool Value::is_true() const {
  if (const auto* flag = get<bool>()) return *flag;
  if (is_number()) return number() != 0;
  if (const auto* text = get<TracedText>()) return text->size() > 0;
  if (const auto* list = get<List>()) return !list->items.empty() || list->type == ListType::kGenerator;
  if (const auto* dict = get<Dict>()) return !dict->entries.empty();
  return !is<Undefined>() && !is<None>();
}

int64_t Value::integer() const {
  if (const auto* whole = get<int64_t>()) return *whole;
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  throw InputError("the template needs an integer here, but has {}", description());
}

double Value::number() const {
  if (const auto* real = get<double>()) return *real;
  if (is_integer()) return static_cast<double>(integer());
  throw InputError("the template needs a number here, but has {}", description());
}

const TracedText& Value::text() const {
  if (const auto* text = get<TracedText>()) return *text;
  throw InputError("the template needs a string here, but has {}", description());
}

std::shared_ptr<const List> Value::iterate() const {
  if (is<List>()) return std::get<std::shared_ptr<const List>>(held_);
  Items items;
  if (const auto* dict = get<Dict>()) {
    for (const auto& entry : dict->entries) items.push_back(entry.first);
  } else if (const auto* text = get<TracedText>()) {
    check_size(count_code_points(text->bytes()) * kItemBytes);
    for (size_t begin = 0, end = 0; begin < text->size(); begin = end) {
      next_code_point(text->bytes(), end);
      items.push_back(string(text->slice(begin, end)));
    }
  } else if (!is<Undefined>()) {
    throw InputError("the template cannot iterate over {}", description());
  }
  return list(std::move(items)).iterate();
}

Extent Value::extent() const {
  if (const auto* text = get<TracedText>()) return {text->size() + text->spans().size() * sizeof(TracedText::Span), 0};
  if (const auto* list = get<List>()) return list->extent;
  if (const auto* dict = get<Dict>()) return dict->extent;
  if (const auto* loop = get<Loop>()) return loop->list->extent;
  return {};
}

std::string Value::description() const {
  if (const auto* undefined = get<Undefined>()) {
    return undefined->name.empty() ? "no argument" : fmt::format("the undefined `{}`", undefined->name);
  }
  constexpr std::array kTypes{"",       "`none`",       "a boolean", "an integer",  "a float", "a string",
                              "a list", "a dictionary", "`loop`",    "a namespace", "a macro", "a function"};
  static_assert(kTypes.size() == std::variant_size_v<decltype(held_)>);
  return kTypes.at(held_.index());
}

bool Value::operator==(const Value& other) const {
  if (is<TracedText>()) return other.is<TracedText>() && text().bytes() == other.text().bytes();
  if (is_integer() && other.is_integer()) return integer() == other.integer();
  if (is_number() && other.is_number()) return number() == other.number();
  if (held_.index() != other.held_.index()) return false;
  if (const auto* list = get<List>()) {
    return list->type == other.get<List>()->type && list->items == other.get<List>()->items;
  }
  if (const auto* dict = get<Dict>()) return have_same_entries(dict->entries, other.get<Dict>()->entries);
  if (is<Undefined>() || is<None>()) return true;
  throw InputError("Stoker does not support comparing {} with another", description());
}

const Value* find_entry(const Entries& entries, const Value& key) {
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  return found == entries.end() ? nullptr : &found->second;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  if (found != entries.end()) {
    found->second = std::move(value);
    return;
  }
  if (entries.size() == kMaxKeys) throw InputError("a dictionary or a namespace has more than {} keys", kMaxKeys);
  entries.emplace_back(key, std::move(value));
}

}  // namespace stoker::jinja
