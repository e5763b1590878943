#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stoker {

/// Matches a model's classes to those of a pretrained head by name, and logs what it finds. For each of `ours` it
/// returns the row of `theirs`, or -1 if there is none. It returns nothing if the head can be copied as it is.
///
/// If `ours` are named 0 to n - 1 and match none of `theirs`, a head of n rows is copied in order, since such labels
/// are row numbers.
std::optional<std::vector<int64_t>> match_classes(const std::string& head, const std::vector<std::string>& ours,
                                                  const std::vector<std::string>& theirs);

}  // namespace stoker
