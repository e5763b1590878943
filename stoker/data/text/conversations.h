#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/chat_template.h"

/// These functions find conversations in the rows of a table, which are JSON objects. Their errors do not name the row.
namespace stoker::conversations {

using Messages = std::vector<ChatMessage>;

/// Returns the names of the columns that these functions look for by default.
std::vector<std::string> usual_columns();

/// Returns the conversation in a row. It is in the column `messages` or `conversations`, or is made of `prompt` and
/// `completion`, or of `instruction`, `input` and `output`. The arguments name other columns for the last two forms.
Messages whole(const Json& row, const std::optional<std::string>& prompt, const std::optional<std::string>& completion);

/// Returns the conversation that ends with the answer in the column `answer`. The turns before it are in `prompt`,
/// unless the answer's column has all of them.
Messages with_answer(const Json& row, const std::optional<std::string>& prompt, const std::string& answer);

}  // namespace stoker::conversations
