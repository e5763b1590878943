#include "stoker/data/text/conversations.h"

#include <algorithm>
#include <map>

#include "stoker/base/error.h"
#include "stoker/base/text.h"
#include "stoker/base/unicode.h"

namespace stoker::conversations {
namespace {

/// Returns the value with this name, ignoring case if no name is exact. A null counts as absent.
const Json* find_cell(const Json& row, const std::string& name) {
  if (const auto exact = row.find(name); exact != row.end()) return exact->is_null() ? nullptr : &*exact;
  for (const auto& [key, value] : row.items()) {
    if (fold_case(key) == fold_case(name) && !value.is_null()) return &value;
  }
  return nullptr;
}

std::string columns_of(const Json& row) {
  std::vector<std::string> names;
  for (const auto& [key, value] : row.items()) names.push_back(value.is_null() ? key + " (empty)" : key);
  return list_some(names);
}

const Json& required_cell(const Json& row, const std::string& name) {
  if (const Json* cell = find_cell(row, name)) return *cell;
  throw InputError("there is no {}, only {}; fill it in, or name another column in the recipe's data", name,
                   columns_of(row));
}

void refuse_tools(const Json& holder) {
  for (const char* key : {"tools", "tool_calls", "function_call"}) {
    const Json* cell = find_cell(holder, key);
    if (cell != nullptr && !cell->empty() && *cell != "")
      throw InputError("{} is not supported; write the calls into the messages' content as text", key);
  }
}

/// Returns a cell's text. OpenAI's format may give it as a list of parts.
std::string text_of(const Json& cell, const std::string& name) {
  if (cell.is_primitive()) {
    std::string text = cell.is_string() ? cell.get<std::string>() : cell.dump();
    if (!is_utf8(text)) throw InputError("{} holds bytes that are not UTF-8 text; choose another column", name);
    return text;
  }
  std::string text;
  for (const Json& part : cell) {
    if (!cell.is_array() || !part.is_object() || !part.value("text", Json()).is_string())
      throw InputError("{} must be text; got {:.80}", name, dump(cell));
    text += text_of(part["text"], name);
  }
  return text;
}

/// Reads `{role, content}`, or ShareGPT's `{from, value}`.
ChatMessage message_of(const Json& message) {
  static const std::map<std::string, std::string> kRoles{{"system", "system"},       {"user", "user"},
                                                         {"assistant", "assistant"}, {"tool", "tool"},
                                                         {"human", "user"},          {"gpt", "assistant"}};
  if (!message.is_object()) throw InputError("each message must have a role and a content; got {:.80}", dump(message));
  refuse_tools(message);
  const bool is_sharegpt = message.contains("from");
  const std::string role = text_of(required_cell(message, is_sharegpt ? "from" : "role"), "a role");
  const auto known = kRoles.find(lowercase(trim(role)));
  if (known == kRoles.end()) throw InputError("a role must be system, user, assistant or tool; got {:.80?}", role);
  return {known->second, text_of(required_cell(message, is_sharegpt ? "value" : "content"), "a message's content")};
}

/// Returns a cell's messages. If it is text, it is one message with this role.
Messages messages_in(const Json& row, const std::string& name, const char* role) {
  const Json& cell = required_cell(row, name);
  if (!cell.is_array()) return {{role, text_of(cell, name)}};
  Messages messages;
  for (const Json& message : cell) messages.push_back(message_of(message));
  return messages;
}

Messages prompt_in(const Json& row, const std::optional<std::string>& column) {
  if (column || find_cell(row, "prompt") != nullptr || find_cell(row, "instruction") == nullptr)
    return messages_in(row, column.value_or("prompt"), "user");
  std::string text = text_of(required_cell(row, "instruction"), "instruction");
  if (const Json* input = find_cell(row, "input"); input != nullptr && !trim(text_of(*input, "input")).empty())
    text += "\n\n" + text_of(*input, "input");
  return {{"user", text}};
}

/// Adds the row's `system` column, and checks that the conversation has something to learn from.
Messages completed(Messages messages, const Json& row) {
  refuse_tools(row);
  const Json* system = find_cell(row, "system");
  if (system != nullptr && *system != "" && std::ranges::count(messages, "system", &ChatMessage::role) == 0)
    messages.insert(messages.begin(), {"system", text_of(*system, "system")});
  if (std::ranges::count(messages, "assistant", &ChatMessage::role) == 0)
    throw InputError("the conversation has no assistant message to learn from; add one, or remove the row");
  for (const auto& [role, content] : messages) {
    if (role != "system" && trim(content).empty())
      throw InputError("the {}'s message is empty; fill it in, or remove the row", role);
  }
  return messages;
}

}  // namespace

std::vector<std::string> usual_columns() {
  return {"messages", "prompt", "completion", "instruction", "input", "output", "system", "chosen", "rejected"};
}

Messages whole(const Json& row, const std::optional<std::string>& prompt,
               const std::optional<std::string>& completion) {
  for (const char* name : {"messages", "conversations"}) {
    const Json* cell = prompt || completion ? nullptr : find_cell(row, name);
    if (cell == nullptr) continue;
    // A CSV file holds the list as JSON text.
    const Json list = cell->is_string() ? parse_json(cell->get<std::string>()) : *cell;
    if (!list.is_array()) throw InputError("{} must be a JSON list of messages; got {:.80}", name, dump(*cell));
    return completed(messages_in({{name, list}}, name, ""), row);
  }
  if (completion) return with_answer(row, prompt, *completion);
  for (const char* name : {"completion", "output"}) {
    if (find_cell(row, name) != nullptr) return with_answer(row, prompt, name);
  }
  throw InputError(
      "a row needs messages, or prompt and completion, or instruction and output, and this one has {}. Name other "
      "columns with data.prompt and data.completion",
      columns_of(row));
}

Messages with_answer(const Json& row, const std::optional<std::string>& prompt, const std::string& answer) {
  const Messages last = messages_in(row, answer, "assistant");
  if (last.empty() || last.back().role != "assistant")
    throw InputError("{} must end with an assistant message", answer);
  Messages messages = last.front().role == "assistant" ? prompt_in(row, prompt) : Messages();
  messages.insert(messages.end(), last.begin(), last.end());
  return completed(messages, row);
}

}  // namespace stoker::conversations
