#include "stoker/text/literals.h"

#include <algorithm>

namespace stoker {

void Literals::add(const std::string& spelling, int32_t id) {
  if (spelling.empty()) return;
  auto& group = groups_[spelling.front()];
  const auto is_shorter = [&](const auto& literal) { return literal.first.size() < spelling.size(); };
  group.emplace(std::ranges::find_if(group, is_shorter), spelling, id);
}

void Literals::split(std::string_view text, std::vector<int32_t>& ids,
                     const std::function<void(std::string_view)>& encode_rest) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size() && !groups_.empty(); at = std::max(at + 1, done)) {
    const auto candidates = groups_.find(text[at]);
    if (candidates == groups_.end()) continue;
    for (const auto& [literal, id] : candidates->second) {
      if (!text.substr(at).starts_with(literal)) continue;
      encode_rest(text.substr(done, at - done));
      ids.push_back(id);
      done = at + literal.size();
      break;
    }
  }
  encode_rest(text.substr(done));
}

}  // namespace stoker
