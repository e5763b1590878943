#include "stoker/text/chat_template.h"

#include <algorithm>
#include <optional>

#include "stoker/base/error.h"
#include "stoker/text/jinja/template.h"

namespace stoker {
namespace {

using jinja::TracedText;

/// Renders the messages. Each byte of a message's content has the message's index as its origin.
TracedText render_traced(const jinja::Template& source, std::span<const ChatMessage> messages, bool add_prompt) {
  using jinja::Value;
  const Value role = Value::string("role");
  const Value content = Value::string("content");
  jinja::Items items;
  for (const ChatMessage& message : messages) {
    const Value text = Value::string(TracedText(message.content, items.size()));
    items.push_back(Value::dict({{role, Value::string(message.role)}, {content, text}}));
  }
  return source.render({{"messages", Value::list(std::move(items))}, {"add_generation_prompt", Value::of(add_prompt)}});
}

/// Returns the size of the longest of the sorted spellings that `text` starts with, or 0.
size_t longest_spelling(std::span<const std::string> spellings, std::string_view text) {
  size_t longest = 0;
  for (size_t i = 0; i < text.size() && !spellings.empty(); ++i) {
    const auto byte = [i](std::string_view word) { return i < word.size() ? int{static_cast<uint8_t>(word[i])} : -1; };
    spellings = std::ranges::equal_range(spellings, byte(text), {}, byte);
    if (!spellings.empty() && spellings.front().size() == i + 1) longest = i + 1;
  }
  return longest;
}

Range byte_range(size_t begin, size_t end) { return {static_cast<int64_t>(begin), static_cast<int64_t>(end)}; }

/// Returns where the last content that ends at or before `offset` ends, or 0.
size_t end_of_content_before(const TracedText& text, size_t offset) {
  const auto next = std::ranges::upper_bound(text.spans(), offset, {}, &TracedText::Span::end);
  return next == text.spans().begin() ? 0 : std::prev(next)->end;
}

/// Returns where the first content that ends after `offset` starts, or the size of the text.
size_t start_of_content_after(const TracedText& text, size_t offset) {
  const auto next = std::ranges::upper_bound(text.spans(), offset, {}, &TracedText::Span::end);
  return next == text.spans().end() ? text.size() : next->begin;
}

/// Finds the answers in a rendered conversation.
///
/// The origins of the bytes say where each content is, even if the template has trimmed it or cut it up. The text
/// around a content is then compared with what ends the rendering of a shorter conversation. Only that ending is
/// compared, so the template is free to rewrite earlier turns.
class AnswerFinder {
 public:
  /// `written` has the special tokens that the template itself wrote into `text`.
  AnswerFinder(const jinja::Template& source, std::span<const ChatMessage> messages, bool add_prompt,
               const TracedText& text, const std::vector<Range>& written)
      : source_(source), messages_(messages), add_prompt_(add_prompt), text_(text), written_(written) {}

  std::vector<Range> find_all() {
    std::vector<Range> answers;
    for (size_t index = 0; index < messages_.size(); ++index) {
      if (messages_[index].role != "assistant") continue;
      const Range answer = find(index);
      if (!answers.empty() && answer.begin < answers.back().end)
        fail(index, "does not write it after the previous one");
      answers.push_back(answer);
    }
    return answers;
  }

 private:
  using Span = TracedText::Span;

  Range find(size_t index) {
    const std::optional<Span> content = locate(text_, index);
    if (!content) return find_empty(index);
    return byte_range(end_of_prompt(*content).value_or(content->begin), end_of_turn(*content));
  }

  /// Finds an answer of which no byte reaches the text, by rendering the conversation with a stand-in for it.
  Range find_empty(size_t index) {
    std::vector<ChatMessage> changed(messages_.begin(), messages_.end());
    changed[index].content = "x";
    const TracedText other = render_traced(source_, changed, add_prompt_);
    const std::optional<Span> stand_in = locate(other, index);
    if (!stand_in) fail(index, "does not write it");
    const std::string_view after = std::string_view(other.bytes()).substr(stand_in->end);
    if (text_.bytes().ends_with(after)) {
      const Span content{text_.size() - after.size(), text_.size() - after.size(), index};
      if (const auto begin = end_of_prompt(content)) return byte_range(*begin, end_of_turn(content));
      if (content.begin == stand_in->begin) return byte_range(content.begin, end_of_turn(content));
    }
    fail(index, "writes no turn for an empty answer, or a turn of another form");
  }

  /// Returns the bytes from the first to the last that come from a message.
  std::optional<Span> locate(const TracedText& text, size_t index) const {
    const auto is_own = [&](const Span& span) { return span.origin == index; };
    const auto first = std::ranges::find_if(text.spans(), is_own);
    if (first == text.spans().end()) return std::nullopt;
    const auto rest = std::find_if_not(first, text.spans().end(), is_own);
    if (std::any_of(rest, text.spans().end(), is_own)) fail(index, "writes it in more than one place");
    return Span{first->begin, std::prev(rest)->end, index};
  }

  /// Returns where the generation prompt ends, if the turn starts with it.
  std::optional<size_t> end_of_prompt(const Span& content) {
    // Many templates fail on a conversation without a user's message.
    const auto earlier = messages_.first(content.origin);
    if (std::ranges::find(earlier, "user", &ChatMessage::role) == earlier.end()) return std::nullopt;
    const size_t anchor = end_of_content_before(text_, content.begin);
    // Turns with the same text before their content share a prompt, so a long conversation needs few renderings.
    const std::string_view lead_in = between(anchor, content.begin);
    if (lead_in != lead_in_) {
      lead_in_ = lead_in;
      prompt_ = ending(earlier, /*add_prompt=*/true);
    }
    if (!between(anchor, content.end).starts_with(prompt_)) return std::nullopt;
    return anchor + prompt_.size();
  }

  size_t end_of_turn(const Span& content) const {
    const size_t limit = start_of_content_after(text_, content.end);
    const auto token = std::ranges::lower_bound(written_, static_cast<int64_t>(content.end), {}, &Range::begin);
    if (token != written_.end() && std::cmp_less_equal(token->end, limit)) return static_cast<size_t>(token->end);
    // The turn adds the text that follows its content both here and at the end of a conversation.
    const size_t anchor = end_of_content_before(text_, content.end);
    const std::string added = ending(messages_.first(content.origin + 1), /*add_prompt=*/false);
    size_t end = anchor + (std::ranges::mismatch(added, between(anchor, limit)).in1 - added.begin());
    while (end > content.end && (text_.bytes()[end] & 0xc0) == 0x80) --end;  // A character must stay whole.
    return std::max(end, content.end);
  }

  /// Renders some of the messages, and returns the text after the last content.
  std::string ending(std::span<const ChatMessage> messages, bool add_prompt) const {
    const TracedText text = render_traced(source_, messages, add_prompt);
    return text.bytes().substr(end_of_content_before(text, text.size()));
  }

  std::string_view between(size_t begin, size_t end) const {
    return std::string_view(text_.bytes()).substr(begin, end - begin);
  }

  [[noreturn]] void fail(size_t index, std::string_view reason) const {
    throw InputError("{}: the answer in message {} cannot be scored, because the template {}", source_.place(),
                     index + 1, reason);
  }

  const jinja::Template& source_;
  std::span<const ChatMessage> messages_;
  bool add_prompt_;
  const TracedText& text_;
  const std::vector<Range>& written_;
  /// The text before the previous answer's content, and the ending of that answer's prompt.
  std::optional<std::string_view> lead_in_;
  std::string prompt_;
};

}  // namespace

const char* const ChatTemplate::kDefault = R"({% for message in messages %}
  {% if not loop.first %}{{ '\n\n' }}{% endif %}
  {% if message.role not in ['system', 'user', 'assistant'] %}
    {{- raise_exception('A role must be system, user or assistant; got ' + message.role) }}
  {% endif %}
  {{- message.role | capitalize + ': ' + message.content -}}
  {% if message.role == 'assistant' %}{{ eos_token }}{% endif %}
{% endfor %}
{% if add_generation_prompt %}{{ '\n\nAssistant:' }}{% endif %})";

ChatTemplate::ChatTemplate(std::string_view source, Json variables, std::vector<std::string> special_tokens,
                           const std::string& place)
    : special_tokens_(std::move(special_tokens)) {
  // transformers always passes these two, and some templates tell `none` from undefined.
  variables.emplace("tools", nullptr);
  variables.emplace("documents", nullptr);
  template_ = std::make_shared<const jinja::Template>(source, variables, place);
  std::erase(special_tokens_, "");
  std::ranges::sort(special_tokens_);
  for (const std::string& token : special_tokens_) {
    if (!first_bytes_.ends_with(token[0])) first_bytes_ += token[0];
  }
}

ChatTemplate::Rendered ChatTemplate::render(std::span<const ChatMessage> messages, bool add_generation_prompt) const {
  const TracedText text = render_traced(*template_, messages, add_generation_prompt);
  Rendered rendered{.text = text.bytes()};
  std::vector<Range> written;
  const std::string_view bytes = text.bytes();
  for (size_t at = bytes.find_first_of(first_bytes_); at != std::string_view::npos;) {
    const size_t end = at + longest_spelling(special_tokens_, bytes.substr(at));
    if (end > at) (start_of_content_after(text, at) < end ? rendered.literal : written).push_back(byte_range(at, end));
    at = bytes.find_first_of(first_bytes_, std::max(end, at + 1));
  }
  rendered.answers = AnswerFinder(*template_, messages, add_generation_prompt, text, written).find_all();
  return rendered;
}

}  // namespace stoker
