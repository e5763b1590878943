#include "stoker/config/patterns.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

std::string without_negation(const std::string& pattern) { return pattern.substr(pattern.starts_with('!') ? 1 : 0); }

bool matches_name_or_module(const std::string& pattern, const std::string& name) {
  return matches(pattern, name) || matches(pattern + ".*", name);
}

/// Returns `names` after those of the outer modules, such as `layer1.0` and `fc`, which make the most useful patterns.
std::vector<std::string> with_modules_first(const std::vector<std::string>& names) {
  std::vector<std::string> all;
  for (const std::string& name : names) {
    const std::string module = name.substr(0, std::min(name.rfind('.'), name.find('.', name.find('.') + 1)));
    if (module != name && std::ranges::count(all, module) == 0) all.push_back(module);
  }
  all.insert(all.end(), names.begin(), names.end());
  return all;
}

}  // namespace

bool selects(const Patterns& patterns, const std::string& name) {
  bool is_selected = false;
  for (const std::string& pattern : patterns) {
    if (matches_name_or_module(without_negation(pattern), name)) is_selected = !pattern.starts_with('!');
  }
  return is_selected;
}

void check_patterns_match(const Patterns& patterns, const std::string& key, const std::vector<std::string>& names) {
  const auto is_used = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches_name_or_module(pattern, name); });
  };
  for (const std::string& written : patterns) {
    const std::string pattern = without_negation(written);
    if (pattern.empty()) throw OptionError(key, R"(has an empty pattern; quote one that starts with !, as in "!fc")");
    if (written != pattern && &written == patterns.data())
      throw OptionError(key, R"(starts by taking {} back, before anything is selected; put "*" first)", pattern);
    if (is_used(pattern)) continue;
    const std::string wider = "*" + pattern + "*";
    throw OptionError(
        key, "has the pattern {}, which fits no parameter; {}", written,
        is_used(wider) ? fmt::format("did you mean \"{}\"?", wider) : suggest(pattern, with_modules_first(names)));
  }
}

}  // namespace stoker
