#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// TensorBoard's event files. Each function gives whole records, ready to append.
namespace stoker::events {

/// The start of a file. It tells a reader to forget what it has seen from `first_step` on.
std::string header(int64_t first_step);

std::string scalars(int64_t step, const std::vector<std::pair<std::string, double>>& values);

/// The lines are shown as they are, not as Markdown.
std::string text(int64_t step, const std::string& tag, const std::vector<std::string>& lines);

}  // namespace stoker::events
