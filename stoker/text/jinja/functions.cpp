// The global functions of Jinja, and those that transformers adds.
#include "stoker/text/jinja/builtins.h"
#include "stoker/text/jinja/printing.h"

namespace stoker::jinja {
namespace {

Value range_function(const Call& call) {
  const bool has_start = !call[1].is_omitted();
  const int64_t stop = call[has_start ? 1 : 0].integer();
  const int64_t step = call[2].is_omitted() ? 1 : call[2].integer();
  if (step == 0) throw InputError("the step of `range` is zero");
  Items items;
  for (int64_t i = has_start ? call[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kMaxRange) throw InputError("a `range` has more than {} items", kMaxRange);
    items.push_back(Value::of(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::list(std::move(items), ListType::kView);
}

Value raise_exception(const Call& call) {
  throw InputError("the template raised an error: {}", to_string(call[0]).text().bytes());
}

/// The date is always midnight on Friday 26 July 2024, so that a run is repeatable. Llama 3.1's template has that date
/// as a constant.
std::string format_fixed_date(std::string_view format) {
  static constexpr auto kFields = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"%Y", "2024"},
      {"%y", "24"},
      {"%m", "07"},
      {"%-m", "7"},
      {"%b", "Jul"},
      {"%B", "July"},
      {"%d", "26"},
      {"%e", "26"},
      {"%-d", "26"},
      {"%a", "Fri"},
      {"%A", "Friday"},
      {"%H", "00"},
      {"%M", "00"},
      {"%S", "00"},
      {"%%", "%"},
      {"%F", "2024-07-26"},
  });
  std::string date;
  for (size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%')) {
    date += format.substr(0, at);
    format.remove_prefix(at);
    const auto* field =
        std::ranges::find_if(kFields, [&](const auto& entry) { return format.starts_with(entry.first); });
    if (field == kFields.end()) throw InputError("Stoker does not support `{}` in `strftime_now`", format.substr(0, 2));
    date += field->second;
    format.remove_prefix(field->first.size());
  }
  return date.append(format);
}

constexpr auto kFunctions = std::to_array<Builtin>({
    {"range", {"start", "stop", "step"}, range_function},
    {"raise_exception", {"message"}, raise_exception},
    {"strftime_now",
     {"format"},
     [](const Call& call) { return Value::string(call[0].text().transformed(format_fixed_date)); }},
});

}  // namespace

const Builtin* find_function(std::string_view name) { return find_builtin(kFunctions, name); }

}  // namespace stoker::jinja
