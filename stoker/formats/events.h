#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// These functions encode TensorBoard's event files. Each returns complete records, ready to append to a file.
namespace stoker::events {

/// Returns the first records of a file. They tell a reader to discard earlier events from `first_step` on.
std::string header(int64_t first_step);

std::string scalars(int64_t step, const std::vector<std::pair<std::string, double>>& values);

/// Returns a text summary. TensorBoard shows the lines verbatim, not as Markdown.
std::string text(int64_t step, const std::string& tag, const std::vector<std::string>& lines);

}  // namespace stoker::events
