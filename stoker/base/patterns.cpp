#include "stoker/base/patterns.h"

#include <algorithm>

#include "stoker/base/error.h"
#include "stoker/base/text.h"

namespace stoker {
namespace {

std::string without_negation(const std::string& pattern) { return pattern.substr(pattern.starts_with('!') ? 1 : 0); }

bool fits(const std::string& pattern, const std::string& name) {
  return matches(pattern, name) || matches(pattern + ".*", name);
}

}  // namespace

bool selects(const Patterns& patterns, const std::string& name) {
  bool is_selected = false;
  for (const std::string& pattern : patterns) {
    if (fits(without_negation(pattern), name)) is_selected = !pattern.starts_with('!');
  }
  return is_selected;
}

void refuse_idle_patterns(const Patterns& patterns, const std::string& key, const std::vector<std::string>& names) {
  const auto is_used = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return fits(pattern, name); });
  };
  for (const std::string& written : patterns) {
    const std::string pattern = without_negation(written);
    if (pattern.empty()) throw OptionError(key, R"(has an empty pattern; quote one that starts with !, as in "!fc")");
    if (written != pattern && &written == patterns.data())
      throw OptionError(key, R"(starts by taking {} back, before anything is selected; put "*" first)", pattern);
    if (is_used(pattern)) continue;
    const std::string wider = "*" + pattern + "*";
    throw OptionError(key, "has the pattern {}, which fits no parameter; {}", written,
                      is_used(wider) ? fmt::format("did you mean \"{}\"?", wider) : suggest(pattern, names));
  }
}

}  // namespace stoker
