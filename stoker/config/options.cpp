#include "stoker/config/options.h"

#include <algorithm>

#include "stoker/base/text.h"

namespace stoker {

Field& Field::required() {
  required_ = true;
  return *this;
}

Field& Field::at_least(double bound) {
  bounds_.push_back({fmt::format("at least {}", bound), [bound](double x) { return x >= bound; }});
  return *this;
}

Field& Field::at_most(double bound) {
  bounds_.push_back({fmt::format("at most {}", bound), [bound](double x) { return x <= bound; }});
  return *this;
}

Field& Field::above(double bound) {
  bounds_.push_back({fmt::format("above {}", bound), [bound](double x) { return x > bound; }});
  return *this;
}

Field& Field::below(double bound) {
  bounds_.push_back({fmt::format("below {}", bound), [bound](double x) { return x < bound; }});
  return *this;
}

Field& Field::or_word(std::string word) {
  expected_ += ", or " + word;
  empty_word_ = std::move(word);
  return *this;
}

Field& Field::may_change() {
  may_change_ = true;
  return *this;
}

void Field::read(const Source& source, const Registry& registry) const {
  if (source.value.is_null()) {
    if (required_) source.fail(fmt::format("is missing; it must be {} ({})", expected_, help_));
    // An omitted section is still read, because it may have required keys, or defaults that `complete` fills in.
    if (nested_ && write_(Selection::kAll).is_map()) read_(source, registry);
    return;
  }
  const std::string word = lowercase(source.value.text);
  const bool means_off = word == "off" || word == "false" || word == "none" || word == "never";
  const bool can_be_off = empty_word_ == "none" || empty_word_ == "never";
  if (clear_ && !empty_word_.empty() && (word == empty_word_ || (means_off && can_be_off))) {
    clear_();
    return;
  }
  read_(source, registry);
  if (!bounds_.empty()) check_bounds(write(Selection::kAll), source);
}

void Field::check_bounds(const Value& value, const Source& source) const {
  for (size_t i = 0; i < value.items.size(); ++i) {
    check_bounds(value.items[i], source.value.is_scalar() ? source : source.at(std::to_string(i)));
  }
  // Only the first word is parsed, so that a bound also applies to the 10 in "10 epochs".
  const std::optional<double> number = parse_number(split(value.text, ' ').front());
  for (const Bound& bound : bounds_) {
    if (number && !bound.holds(*number)) detail::fail_expected(source, bound.rule);
  }
}

Value Field::write(Selection selection) const {
  const Value value = write_(selection);
  return value.is_null() && !empty_word_.empty() ? Value::scalar(empty_word_) : value;
}

void Fields::read(const Source& source, const Registry& registry, std::string_view owner) const {
  if (!source.value.is_map() && !source.value.is_null()) {
    detail::fail_expected(source, "a map of options, written {key: value} or indented below it");
  }
  refuse_unknown_keys(source, owner);
  for (const Field& field : fields_) field.read(source.at(field.name_), registry);
}

void Fields::refuse_unknown_keys(const Source& source, std::string_view owner) const {
  std::vector<std::string> names;
  names.reserve(fields_.size());
  for (const Field& field : fields_) names.push_back(field.name_);

  for (const Value& entry : source.value.items) {
    if (std::ranges::find(names, entry.key) != names.end()) continue;
    std::string hint = suggest(entry.key, names);
    for (const OptionHelp& option : help()) {
      if (option.key.ends_with("." + entry.key)) {
        hint = fmt::format("did you mean {}?", join_keys(source.key, option.key));
      }
    }
    Source{entry, join_keys(source.key, entry.key)}.fail(fmt::format("is not an option of {}; {}", owner, hint));
  }
}

Value Fields::write(Selection selection, const Fields& defaults) const {
  Value map = Value::map();
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = fields_[i];
    if (selection != Selection::kAll && field.may_change_) continue;
    Value value = field.write(selection);
    if (selection == Selection::kIdentity && value.str() == defaults.fields_[i].write(selection).str()) continue;
    map.set(field.name_, std::move(value));
  }
  return map;
}

std::vector<OptionHelp> Fields::help() const {
  std::vector<OptionHelp> rows;
  for (const Field& field : fields_) {
    const Value fallback = field.write(Selection::kAll);
    if (!field.nested_ || fallback.is_list()) {
      rows.push_back({field.name_, field.expected_, field.required_ ? "required" : fallback.str(), field.help_});
    }
    if (!field.nested_) continue;
    for (OptionHelp& row : field.nested_()) {
      row.key = field.name_ + (fallback.is_list() ? ".N." : ".") + row.key;
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

}  // namespace stoker
