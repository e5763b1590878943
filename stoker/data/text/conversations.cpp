#include "stoker/data/text/conversations.h"

#include <algorithm>
#include <map>
#include <regex>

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

/// Whether a cell is absent, or is an empty text or list, as JSON or a CSV file writes it.
bool is_blank(const Json* cell) { return cell == nullptr || cell->empty() || *cell == Json("") || *cell == "[]"; }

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
    if (!is_blank(find_cell(holder, key)))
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

/// Reads `{role, content}`, or ShareGPT's `{from, value}`. As in OpenAI's format, a `weight` of 0 is not scored.
Message message_of(const Json& message) {
  static const std::map<std::string, std::string> kRoles{{"system", "system"},       {"user", "user"},
                                                         {"assistant", "assistant"}, {"tool", "tool"},
                                                         {"human", "user"},          {"gpt", "assistant"}};
  if (!message.is_object()) throw InputError("each message must have a role and a content; got {:.80}", dump(message));
  refuse_tools(message);
  const bool is_sharegpt = message.contains("from");
  const auto part = [&](const char* key) {
    const Json* cell = find_cell(message, key);
    if (cell == nullptr) throw InputError("a message has no {}; fill it in, or remove the row", key);
    return text_of(*cell, fmt::format("a message's {}", key));
  };
  const std::string role = part(is_sharegpt ? "from" : "role");
  const auto known = kRoles.find(lowercase(trim(role)));
  if (known == kRoles.end()) throw InputError("a role must be system, user, assistant or tool; got {:.80?}", role);
  const Json* weight = find_cell(message, "weight");
  if (weight != nullptr && *weight != 0 && *weight != 1)
    throw InputError("a message's weight must be 0 or 1; got {:.80}", dump(*weight));
  return {{known->second, part(is_sharegpt ? "value" : "content")}, weight == nullptr || *weight == 1};
}

/// Returns a cell, or the list of messages that it spells. A CSV file holds such a list as JSON text.
Json with_list_parsed(const Json& cell, const std::string& name) {
  static const std::regex kListOfMessages(R"(^\s*\[\s*\{\s*(["'])(role|content|from)\1\s*:)");
  const std::string start = cell.is_string() ? cell.get_ref<const std::string&>().substr(0, 100) : "";
  std::smatch match;
  if (!std::regex_search(start, match, kListOfMessages)) return cell;
  if (match.str(1) == "'")
    throw InputError("{} has messages in Python's notation; save the table as JSON Lines, or use json.dumps", name);
  const auto& text = cell.get_ref<const std::string&>();
  const Json list = Json::accept(text) ? parse_json(text) : Json::array();
  const auto is_message = [](const Json& one) {
    return one.contains("role") || (one.contains("from") && one.contains("value"));
  };
  return !list.empty() && std::ranges::all_of(list, is_message) ? list : cell;
}

/// Returns a cell's messages. If it is text, it is one message with this role.
Messages messages_in(const Json& row, const std::string& name, const char* role) {
  const Json cell = with_list_parsed(required_cell(row, name), name);
  if (!cell.is_array()) return {Message{{role, text_of(cell, name)}}};
  Messages messages;
  for (const Json& message : cell) messages.push_back(message_of(message));
  return messages;
}

Messages prompt_in(const Json& row, const std::optional<std::string>& column) {
  if (!is_blank(find_cell(row, "history")))
    throw InputError("history is not supported; write all of the turns as a list in the column messages");
  if (column) return messages_in(row, *column, "user");
  const bool is_instruction = find_cell(row, "prompt") == nullptr && find_cell(row, "instruction") != nullptr;
  Messages messages = messages_in(row, is_instruction ? "instruction" : "prompt", "user");
  for (const char* name : {"input", "context"}) {
    const Json* cell = find_cell(row, name);
    const std::string text = cell == nullptr ? "" : text_of(*cell, name);
    // Some sets keep these columns next to a prompt that was made from them.
    if (!trim(text).empty() && !messages.empty() &&
        (is_instruction || messages.back().content.find(text) == std::string::npos))
      messages.back().content += "\n\n" + text;
  }
  return messages;
}

Messages with_system(Messages messages, const Json& row) {
  refuse_tools(row);
  const Json* system = find_cell(row, "system");
  if (!is_blank(system) && std::ranges::count(messages, "system", &ChatMessage::role) == 0)
    messages.insert(messages.begin(), Message{{"system", text_of(*system, "system")}});
  return messages;
}

/// Returns the row's column `messages` or `conversations`, if it has one.
std::optional<Messages> listed_in(const Json& row) {
  for (const char* name : {"messages", "conversations"}) {
    const Json* cell = find_cell(row, name);
    if (cell == nullptr) continue;
    Json list = with_list_parsed(*cell, name);
    if (list.is_string()) list = parse_json(list.get<std::string>());
    if (!list.is_array()) throw InputError("{} must be a JSON list of messages; got {:.80}", name, dump(*cell));
    return messages_in({{name, list}}, name, "");
  }
  return std::nullopt;
}

/// Adds the row's `system` column, and checks that the conversation has something to learn from.
Messages completed(Messages messages, const Json& row) {
  messages = with_system(std::move(messages), row);
  if (std::ranges::none_of(messages, [](const Message& one) { return one.role == "assistant" && one.is_scored; }))
    throw InputError("the conversation has no assistant message to learn from; add one, or remove the row");
  for (const Message& message : messages) {
    if (message.role != "system" && trim(message.content).empty())
      throw InputError("the {}'s message is empty; fill it in, or remove the row", message.role);
  }
  return messages;
}

}  // namespace

std::vector<std::string> usual_columns() {
  return {"messages", "prompt",   "completion", "instruction", "input",   "context",
          "output",   "response", "system",     "chosen",      "rejected"};
}

Messages whole(const Json& row, const std::optional<std::string>& prompt,
               const std::optional<std::string>& completion) {
  std::optional<std::string> answer = completion;
  for (const char* name : {"completion", "output", "response"}) {
    if (!answer && find_cell(row, name) != nullptr) answer = name;
  }
  if (const std::optional<Messages> listed = prompt || completion ? std::nullopt : listed_in(row)) {
    if (!answer || listed->empty() || listed->back().role == "assistant") return completed(*listed, row);
    return with_answer(row, find_cell(row, "messages") == nullptr ? "conversations" : "messages", *answer);
  }
  if (answer) return with_answer(row, prompt, *answer);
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
  for (Message& earlier : messages) earlier.is_scored = false;
  messages.insert(messages.end(), last.begin(), last.end());
  return completed(messages, row);
}

Messages question(const Json& row) {
  std::optional<Messages> messages = listed_in(row);
  if (!messages && find_cell(row, "prompt") == nullptr && find_cell(row, "instruction") == nullptr)
    throw InputError("there is no prompt, instruction or messages, only {}; name the column with --text",
                     columns_of(row));
  if (!messages) messages = prompt_in(row, std::nullopt);
  if (!messages->empty() && messages->back().role == "assistant") messages->pop_back();
  if (messages->empty()) throw InputError("there is no message to answer; add one, or remove the row");
  return with_system(*messages, row);
}

}  // namespace stoker::conversations
