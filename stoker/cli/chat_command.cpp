#include <unistd.h>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/cli/commands.h"
#include "stoker/cli/input.h"
#include "stoker/formats/text_file.h"

namespace stoker::cli {
namespace {

/// Prints the answer to `question`, and returns the conversation with both.
std::vector<ChatMessage> with_reply(const Predictor& predictor, std::vector<ChatMessage> messages,
                                    const std::string& question) {
  messages.push_back({"user", question});
  std::string answer = predictor.reply(messages, print_text);
  messages.push_back({"assistant", std::move(answer)});
  print_text("\n");
  return messages;
}

}  // namespace

int ChatCommand::run(const Registry& registry) const {
  const Predictor predictor = load(registry);
  std::vector<ChatMessage> messages;
  predictor.reply(messages, print_text);  // This refuses a model that cannot chat before the user has typed anything.

  const bool is_typed = ::isatty(STDIN_FILENO) == 1;
  if (is_typed) log::info("Type a message. /clear starts a new conversation, and Ctrl-D leaves.");
  for (LineReader lines("standard input", read_some_input, {});;) {
    if (is_typed) std::fputs("\n> ", stderr);
    const std::optional<std::string> line = lines.next();
    if (!line) break;
    if (trim(*line) == "/clear") {
      messages.clear();
    } else if (!trim(*line).empty()) {
      try {
        messages = with_reply(predictor, messages, *line);
      } catch (const InputError& error) {
        if (!is_typed) throw;
        log::warn("{}", error.what());
      }
    }
  }
  if (is_typed) std::fputs("\n", stderr);
  return 0;
}

}  // namespace stoker::cli
