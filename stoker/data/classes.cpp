#include "stoker/data/classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "stoker/base/text.h"
#include "stoker/base/unicode.h"

namespace stoker {
namespace {

constexpr size_t kMaxClasses = 100'000;

/// Returns the value of a label that is a plain decimal number and is short enough to be represented exactly.
std::optional<double> number_in(const std::string& label) {
  if (label.size() > 24 || label.find_first_not_of("+-.e0123456789") != std::string::npos) return std::nullopt;
  const std::optional<double> number = parse_number(label);
  return number && std::abs(*number) < 1e15 ? number : std::nullopt;
}

/// Normalises values that spreadsheets and data frames write in several ways: 1.0 becomes 1, and TRUE becomes true.
std::string canonical_spelling(std::string_view cell) {
  std::string label = visible_form(cell);
  if (std::string lower = lowercase(label); lower == "true" || lower == "false") return lower;
  const size_t point = label.find_first_not_of("-0123456789");
  const bool ends_in_zeros = point > 0 && point < label.size() - 1 && (label[point] == '.' || label[point] == ',') &&
                             label.find_first_not_of('0', point + 1) == std::string::npos;
  if (ends_in_zeros && label.size() - point != 4) label.erase(point);  // In 1,000 or 1.000 the zeros may be thousands.
  return label;
}

/// Also ignores case, a trailing full stop and the format of numbers. Labels with the same loose spelling may or may
/// not be meant as one class.
std::string loose_spelling(std::string_view cell) {
  std::string label = fold_case(canonical_spelling(cell));
  if (label.size() > 1 && label.ends_with('.')) label.pop_back();
  const std::optional<double> number = number_in(label);
  return number ? fmt::format("{}", *number) : label;
}

std::array<std::string, 3> spellings_of(std::string_view label) {
  return {std::string(trim(label)), canonical_spelling(label), loose_spelling(label)};
}

/// Returns whether `spelling` equals `visible` apart from joiners and variation selectors. Those characters are
/// invisible by themselves, but they change how Persian words and emoji are drawn.
bool differs_only_in_joiners(std::string spelling, const std::string& visible) {
  for (const std::string_view joiner : {"\u200c", "\u200d", "\ufe0f"}) {
    for (size_t at = 0; (at = spelling.find(joiner, at)) != std::string::npos;) spelling.erase(at, joiner.size());
  }
  return spelling == visible;
}

/// Merges the labels that `spelling` maps to the same string, and adds up their counts.
LabelCounts merge_labels(const LabelCounts& labels, std::string (*spelling)(std::string_view)) {
  std::map<std::string, std::vector<LabelCounts::const_pointer>> groups;
  for (const auto& label : labels) groups[spelling(label.first)].push_back(&label);
  LabelCounts classes;
  for (const auto& [name, members] : groups) {
    const auto& [commonest, count] =
        *std::ranges::max(members, {}, [](const auto* label) { return label->second.samples; });
    const std::string written = to_nfc(trim(commonest));
    LabelCount& total = classes[differs_only_in_joiners(written, name) ? written : name];
    total = {0, count.first_place, count.may_be_heading};
    for (const auto* label : members) total.samples += label->second.samples;
  }
  return classes;
}

std::vector<std::string> class_names(const LabelCounts& classes) {
  std::vector<std::string> names;
  names.reserve(classes.size());
  for (const auto& [name, count] : classes) names.push_back(name);
  return names;
}

void refuse_lookalikes(const LabelCounts& classes) {
  std::map<std::string, std::string> seen;
  for (const auto& [name, count] : classes) {
    const auto [earlier, is_new] = seen.emplace(loose_spelling(name), name);
    if (is_new) continue;
    const LabelCount& other = classes.at(earlier->second);
    throw InputError(
        "the labels {} ({}, {} in all) and {} ({}, {} in all) look like one class. List the classes in data.classes: "
        "with one of the two spellings to merge them, or with both to keep them apart",
        earlier->second, other.first_place, format_count(other.samples), name, count.first_place,
        format_count(count.samples));
  }
}

/// Returns the reason why a label is probably not meant as a class, or nothing if it looks fine.
std::optional<std::string> suspicious_label_reason(const std::string& label, const LabelCounts& classes, int64_t rows) {
  static const std::set<std::string> kMissing{"nan", "n/a", "#n/a", "na", "<na>", "null", "\\n", "?"};
  static const std::set<std::string> kHeadings{"label", "labels", "class", "category", "target", "sentiment"};
  const std::string folded = fold_case(label);
  if (kMissing.contains(folded)) return "looks like a missing value. Remove such rows";
  const LabelCount& count = classes.at(label);
  const bool stands_out = count.may_be_heading && rows > 2 * std::ssize(classes) && !number_in(folded);
  if (count.samples == 1 && (kHeadings.contains(folded) || stands_out))
    return "looks like a heading. Remove that row, or name the columns by their headings";

  const auto is_number = [](const auto& other) { return number_in(other.first).has_value(); };
  if (count.samples == 1 && number_in(label) && classes.size() > 2 && std::ranges::count_if(classes, is_number) == 1)
    return "is the only number among the labels, as in a row of totals. Remove that row";
  constexpr auto kList = "looks like a list of labels, and a row can have only one. Set task.multi_label=true";
  if (label.starts_with('[') && label.ends_with(']') && label.find_first_of(", '\"") != std::string::npos) return kList;

  std::string decimal = label;
  std::ranges::replace(decimal, ',', '.');
  for (const char separator : {',', ';', '|'}) {
    const std::vector<std::string> parts = split(label, separator);
    if (parts.size() > 1 &&
        std::ranges::all_of(parts, [&](const std::string& part) { return classes.contains(std::string(trim(part))); }))
      return kList;
  }
  const bool has_thousands = label.size() > 4 && label[label.size() - 4] == ',';
  if (const auto number = number_in(decimal); number && *number != std::floor(*number) && !has_thousands)
    return "looks like a score and not a class. Choose another data.label, or a regression task";
  return std::nullopt;
}

}  // namespace

ClassList::ClassList(std::vector<std::string> names) : names_(std::move(names)) {
  for (int64_t index = 0; const std::string& name : names_) {
    for (size_t i = 0; const std::string& spelling : spellings_of(name)) {
      if (const auto [entry, is_new] = by_spelling_.at(i++).emplace(spelling, index); !is_new) entry->second = -1;
    }
    ++index;
  }
}

std::optional<int64_t> ClassList::find(std::string_view label) const {
  if (const auto exact = std::ranges::find(names_, label); exact != names_.end()) return exact - names_.begin();
  for (size_t i = 0; const std::string& spelling : spellings_of(label)) {
    const auto& known = by_spelling_.at(i++);
    if (const auto found = known.find(spelling); found != known.end() && found->second >= 0) return found->second;
  }
  return std::nullopt;
}

std::optional<bool> flag_in(std::string_view cell) {
  const std::string spelling = canonical_spelling(cell);
  if (spelling == "1" || spelling == "true") return true;
  return spelling == "0" || spelling == "false" ? std::optional(false) : std::nullopt;
}

void describe_classes(Fields& fields, std::vector<std::string>& classes) {
  fields.add("classes", classes,
             "The class names, in the order of the model's outputs. Labels match them exactly, or else ignoring case. "
             "By default, the classes found in the training data");
}

std::optional<ClassList> known_classes(const std::vector<std::string>& given, const DataSource::Context& context) {
  if (given.empty())
    return context.saved.contains("classes") ? std::optional(ClassList(context.saved["classes"])) : std::nullopt;
  if (given.size() < 2)
    throw OptionError("classes", "must list at least two classes, as in [neg, pos]; got {}", given.front());
  for (std::set<std::string> seen; const std::string& name : given) {
    if (!seen.insert(visible_form(name)).second) throw OptionError("classes", "lists {} twice; keep one", name);
  }
  return ClassList(given);
}

ClassList classes_of_column(const LabelCounts& labels, const std::string& column) {
  constexpr auto kRemedy = "or if it is a class, list the classes in data.classes";
  const LabelCounts classes = merge_labels(labels, canonical_spelling);
  if (classes.size() < 2 || classes.size() > kMaxClasses)
    throw OptionError("label", "must be a column with 2 to {} different values; {} has {}", format_count(kMaxClasses),
                      column, classes.size());
  refuse_lookalikes(classes);
  int64_t rows = 0;
  for (const auto& [name, count] : classes) rows += count.samples;
  for (const auto& [name, count] : classes) {
    if (const auto reason = suspicious_label_reason(name, classes, rows))
      throw InputError("{}: the label {} {}; {}", count.first_place, name, *reason, kRemedy);
  }
  if (rows >= 10 && 4 * std::ssize(classes) > 3 * rows) {
    throw OptionError("label",
                      "is {}, which has {} different values in {} rows, as ids or texts would. Choose another column, "
                      "or list the classes in data.classes",
                      column, format_count(std::ssize(classes)), format_count(rows));
  }
  std::vector<std::string> names = class_names(classes);
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return parse_number(name).value_or(HUGE_VAL); });
  return ClassList(names);
}

ClassList classes_of_folders(const LabelCounts& labels) {
  const LabelCounts classes = merge_labels(labels, visible_form);
  refuse_lookalikes(classes);
  return ClassList(class_names(classes));
}

}  // namespace stoker
