#include "stoker/text/chat_template.h"

#include "tests/support/checks.h"

namespace stoker::test {
namespace {

/// Renders turns that alternate between the user and the assistant. The result has square brackets around each answer,
/// and braces around each literal spelling.
std::string marked_chat(const std::string& source, const std::vector<std::string>& turns, bool add_prompt = false) {
  std::vector<ChatMessage> messages;
  messages.reserve(turns.size());
  for (const std::string& turn : turns) messages.push_back({messages.size() % 2 == 0 ? "user" : "assistant", turn});
  const ChatTemplate chat(source, {{"eos_token", "<end>"}}, {"<go>", "<end>", "<end>>"}, "chat.jinja");
  const ChatTemplate::Rendered rendered = chat.render(messages, add_prompt);
  std::vector<std::string> marks(rendered.text.size() + 1);
  for (const Range range : rendered.literal) marks.at(range.end) += '}';
  for (const Range range : rendered.answers) {
    marks.at(range.begin) += '[';
    marks.at(range.end) += ']';
  }
  for (const Range range : rendered.literal) marks.at(range.begin) += '{';
  std::string text;
  for (size_t i = 0; i < marks.size(); ++i) text += marks[i] + rendered.text.substr(i, 1);
  return text;
}

/// Returns a template that has a header for each turn, and writes the content with `body`.
std::string headed_template(const std::string& body, const std::string& prompt = "") {
  return "{% for m in messages %}<go>{{ m.role[0] }}:" + body +
         "<end>;{% endfor %}{% if add_generation_prompt %}<go>a:" + prompt + "{% endif %}";
}

TEST(ChatTemplates, ScoreEachAnswerWithItsEndToken) {
  const std::string source = headed_template("{{ m.content | trim }}");
  EXPECT_EQ(marked_chat(source, {"a", " a\n", "a", "a"}), "<go>u:a<end>;<go>a:[a<end>];<go>u:a<end>;<go>a:[a<end>];");
  EXPECT_EQ(marked_chat(source, {"é", "ü", "q"}, true), "<go>u:é<end>;<go>a:[ü<end>];<go>u:q<end>;<go>a:");
}

TEST(ChatTemplates, ScoreTheEndTokenOfAnEmptyAnswer) {
  for (const char* body : {"{{ m.content | trim }}", "{% if m.content | trim %}{{ m.content }}{% endif %}"}) {
    EXPECT_EQ(marked_chat(headed_template(body), {"q", "", "", " "}),
              "<go>u:q<end>;<go>a:[<end>];<go>u:<end>;<go>a:[<end>];");
  }
}

TEST(ChatTemplates, KeepSpecialSpellingsInContentLiteral) {
  EXPECT_EQ(marked_chat(headed_template("{{ m.content }}"), {"<go>x<end>>", "a<end>b"}),
            "<go>u:{<go>}x{<end>>}<end>;<go>a:[a{<end>}b<end>];");
  EXPECT_EQ(marked_chat("{{ messages[0].content | replace('-', '') | lower | tojson }}", {"<E-ND>"}), "\"{<end>}\"");
  EXPECT_EQ(marked_chat("{{ messages[0].content }}><end>", {"<go"}), "{<go>}<end>");
}

TEST(ChatTemplates, FindAnswersWhenEarlierTurnsAreRewritten) {
  const std::string body =
      "{% if m.role == 'assistant' and loop.last %}({{ m.content.split('|')[0] if '|' in m.content }}){% endif %}"
      "{{ m.content.split('|')[-1] }}";
  EXPECT_EQ(marked_chat(headed_template(body), {"q", "why|b", "q", "c"}),
            "<go>u:q<end>;<go>a:[b<end>];<go>u:q<end>;<go>a:[()c<end>];");
  EXPECT_EQ(marked_chat(headed_template(body, "("), {"q", "why|", "q", "why|c"}),
            "<go>u:q<end>;<go>a:[<end>];<go>u:q<end>;<go>a:([why)c<end>];");
}

TEST(ChatTemplates, FollowAPromptThatChangesWithTheTurn) {
  const std::string source =
      "{% for m in messages %}{{ loop.index }}. {{ m.content }}<end>{% endfor %}"
      "{% if add_generation_prompt %}{{ messages | length + 1 }}.{% endif %}";
  EXPECT_EQ(marked_chat(source, {"q", "a", "q", "b"}), "1. q<end>2.[ a<end>]3. q<end>4.[ b<end>]");
}

TEST(ChatTemplates, EndAnAnswerWithItsTurnIfNoSpecialTokenFollows) {
  const std::string source =
      "{% for m in messages %}{{ m.role[0] }}: {{ m.content }}.{% endfor %}{{ 'a:' if add_generation_prompt }}";
  EXPECT_EQ(marked_chat(source, {"q", "b", "q", "", "q"}, true), "u: q.a:[ b.]u: q.a:[ .]u: q.a:");
}

TEST(ChatTemplates, RefuseAnswersThatCannotBeFound) {
  const auto chat = [](const std::string& source, const std::string& answer) {
    return [=] { marked_chat(source, {"q", answer, "q"}); };
  };
  const std::string turn = "<go>{{ m.content }}<end>{% endfor %}";
  EXPECT_THAT(chat("{% for m in messages if m.role == 'user' %}" + turn, "a"),
              is_refused("chat.jinja", "message 2", "does not write it"));
  EXPECT_THAT(chat("{% for m in messages + messages %}" + turn, "a"), is_refused("more than one place"));
  EXPECT_THAT(chat("{% for m in messages if m.content %}" + turn, ""), is_refused("no turn for an empty answer"));
}

TEST(ChatTemplates, PassOnTheTemplatesError) {
  EXPECT_THAT(
      [] { marked_chat("{% if tools is none %}\n{{ raise_exception('No ' + messages[0].role) }}{% endif %}", {"q"}); },
      is_refused("chat.jinja, line 2", "No user"));
}

TEST(ChatTemplates, HaveAPlainDefault) {
  EXPECT_EQ(marked_chat(ChatTemplate::kDefault, {"q", "a", "r"}, true),
            "User: q\n\nAssistant:[ a<end>]\n\nUser: r\n\nAssistant:");
  const ChatTemplate chat(ChatTemplate::kDefault, {}, {}, "default");
  EXPECT_EQ(chat.render(std::vector<ChatMessage>{{"system", "s"}, {"user", "q"}}, false).text, "System: s\n\nUser: q");
  EXPECT_THAT([&] { chat.render(std::vector<ChatMessage>{{"tool", "t"}}, false); }, is_refused("got tool"));
}

}  // namespace
}  // namespace stoker::test
