#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace stoker {

/// A half-open range of integers, from `begin` up to but not including `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(int64_t number) const { return begin <= number && number < end; }
  Range shifted(int64_t offset) const { return {begin + offset, end + offset}; }
  Range overlap(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }

  std::vector<int64_t> numbers() const {
    std::vector<int64_t> all(static_cast<size_t>(std::max<int64_t>(0, size())));
    std::iota(all.begin(), all.end(), begin);
    return all;
  }

  /// Splits the range into `count` nearly equal consecutive parts, larger ones first, and returns part `index`. For
  /// example, the three parts of [0, 7) are [0, 3), [3, 5) and [5, 7).
  Range part(int64_t index, int64_t count) const {
    const auto start = [&](int64_t i) { return begin + i * (size() / count) + std::min(i, size() % count); };
    return {start(index), start(index + 1)};
  }
};

}  // namespace stoker
