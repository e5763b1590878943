#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stoker {

/// Tokens that are found in a text by their spelling, before the rest of it is split into words. Where several start at
/// one place, the longest wins.
class Literals {
 public:
  void add(const std::string& spelling, int32_t id);
  /// Appends the ids of the literals in `text`, and calls `encode_rest` on the text before, between and after them.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& encode_rest) const;

 private:
  // The tokens are grouped by their first byte, and each group is sorted longest first.
  std::unordered_map<char, std::vector<std::pair<std::string, int32_t>>> groups_;
};

}  // namespace stoker
