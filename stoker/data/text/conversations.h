#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/chat_template.h"

/// These functions find conversations in the rows of a table, which are JSON objects. Their errors do not name the row.
namespace stoker::conversations {

struct Message : ChatMessage {
  bool is_scored = true;  ///< Whether the loss covers this message, if it is the assistant's.
};

using Messages = std::vector<Message>;

/// Returns the names of the columns that these functions look for by default.
std::vector<std::string> usual_columns();

/// Returns the conversation in a row. It is in the column `messages` or `conversations`, or is made of `prompt` and
/// `completion`, or of `instruction`, `input` and `output`. The arguments name other columns for the last two forms.
Messages whole(const Json& row, const std::optional<std::string>& prompt, const std::optional<std::string>& completion);

/// Returns the conversation that ends with the answer in the column `answer`. The turns before it are in `prompt`,
/// and are not scored, unless the answer's column has all of them.
Messages with_answer(const Json& row, const std::optional<std::string>& prompt, const std::string& answer);

/// Returns the turns of a row that a model is to answer. A final answer in the row is left out.
Messages question(const Json& row);

}  // namespace stoker::conversations
