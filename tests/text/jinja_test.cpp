#include "stoker/text/jinja/template.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

using TemplateCases = std::vector<std::pair<std::string, std::string>>;

std::string render_jinja(const std::string& source) {
  const Json variables = parse_json(R"({"word": "aé😀z", "rows": [{"n": 2, "s": "b"}, {"n": 0, "s": "A"}]})");
  return jinja::Template(source, variables, "chat.jinja").render().bytes();
}

/// The expected texts are those of jinja2 in transformers' environment.
void expect_renderings(const TemplateCases& cases) {
  for (const auto& [source, text] : cases) EXPECT_EQ(render_jinja(source), text) << source;
}

void expect_template_errors(const TemplateCases& cases) {
  for (const auto& test_case : cases) {
    EXPECT_THAT([&] { render_jinja(test_case.first); }, is_refused("chat.jinja", test_case.second))
        << test_case.first.substr(0, 200);
  }
}

std::string repeated_source(const std::string& source, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += source;
  return all;
}

TEST(Jinja, TrimsWhiteSpaceAroundTags) {
  expect_renderings({
      {"a\n  {% if true %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc"},
      {"a {% if true %} b{% endif %}\n\n", "a  b"},
      {"a \n{{- 1 -}} \n b\n  {{ 2 }}\nc", "a1b\n  2\nc"},
      {"  {%+ if true +%}\na{% endif %}", "  \na"},
      {"a\r\n  {# note #}\r\nb {#- note -#} c", "a\nbc"},
  });
}

TEST(Jinja, ComputesAsPythonDoes) {
  expect_renderings({
      {"{{ 1 + 2 * 3 ** 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 4 / 2 }} {{ 1 ~ 2 * 2 }}", "19 -4 2 2.0 14"},
      {"{{ '' or 'a' }} {{ 1 and none }} {{ not 1 == 2 }} {{ 1 < 3 < 2 }} {{ 'x' if 0 }}.", "a None True False ."},
      {"{{ 'é' in word }} {{ 'n' not in rows[0] }} {{ missing is defined }}", "True False False"},
      {"{{ [1, (2,), {'a': {'b': \"it's\"}}] }}", "[1, (2,), {'a': {'b': \"it's\"}}]"},
      {R"({{ 'a\n\x41\u00e9\q' "}}" }})", "a\nAé\\q}}"},
      {"{{ '<' + ' a ' | trim + '>' }}", "<a>"},
  });
}

TEST(Jinja, IndexesStringsByCodePoint) {
  expect_renderings({
      {"{{ word | length }} {{ word[2] }} {{ word[-3:-1] }} {{ word[::-1] }}", "4 😀 é😀 z😀éa"},
      {"{{ word.find('z') }} {{ word[9] is defined }} {{ word[3:1] }}{{ word.strip('zéa') }}", "3 False 😀"},
      {R"({{ '\u3000a\u00a0' | trim }} {{ word | upper }})", "a AÉ😀Z"},
  });
}

TEST(Jinja, HasTheBuiltInsOfChatTemplates) {
  expect_renderings({
      {"{{ 'a,b,,c'.split(',', 2) }} {{ ' a  b '.split() }}", "['a', 'b', ',c'] ['a', 'b']"},
      {"{{ 'aXaXa'.replace('X', '', 1) }} {{ word.startswith(('b', 'a')) }}", "aaXa True"},
      {"{{ rows | selectattr('n', 'equalto', 2) | map(attribute='s') | join }}", "b"},
      {"{{ rows | sort(attribute='s') | join('+', 'n') }} {{ rows[0].get('x', 5) }}", "0+2 5"},
      {"{{ missing | default('a') }}{{ '' | default('b') }}{{ '' | default('c', true) }}", "ac"},
      {R"({{ {'a': '<é"\n', 'b': [none, true]} | tojson }})", R"({"a": "<é\"\n", "b": [null, true]})"},
      {"{{ [1, [], [2]] | tojson(indent=1) }}", "[\n 1,\n [],\n [\n  2\n ]\n]"},
      {"{{ strftime_now('%d %b %Y') }}", "26 Jul 2024"},
  });
}

TEST(Jinja, ScopesVariables) {
  expect_renderings({
      {"{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = 5 %}{{ x }}{% endfor %}{{ x }}", "15151"},
      {"{% set ns = namespace(x=1) %}{% for i in [1, 2] %}{% set ns.x = ns.x + i %}{% endfor %}{{ ns.x }}", "4"},
      {"{% macro f(a, b=2) %}{{ a }}{{ b }}{{ i }}{% endmacro %}{% for i in [7] %}{{ f(1) }}{{ f(b=3, a=4) }}"
       "{% endfor %}",
       "1243"},
      {"{% set x %}a{% set y = 1 %}{% endset %}{% generation %}{{ x }}{{ y }}{% endgeneration %}", "a"},
  });
}

TEST(Jinja, RunsLoops) {
  expect_renderings({
      {"{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i == 7 %}{% break %}{% endif %}"
       "{{ i }}:{{ loop.index }}/{{ loop.length }} {% endfor %}",
       "1:1/4 5:3/4 "},
      {"{% for k, v in rows[0].items() %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}", "n=2,s=b"},
      {"{% for i in missing %}a{% else %}b{% endfor %}", "b"},
  });
}

TEST(Jinja, RefusesOtherConstructsByNameAndLine) {
  expect_template_errors({
      {"\n{% include 'other' %}", "line 2: Stoker does not support the tag `include`"},
      {"\n\n{{ word | wordwrap }}\n\n", "line 3: Stoker does not support the filter `wordwrap`"},
      {"{{ word is escaped }}", "the test `escaped`"},
      {"{{ rows.append(1) }}", "the method `append` of a list"},
      {"{{ lipsum() }}", "the function `lipsum`"},
      {"{{ word | trim(side=1) }}", "the argument `side` of `trim`"},
      {"{{ range(*rows) }}", "unpacking with `*`"},
      {"{{ '%s' % word }}", "formatting a string"},
      {"{% if true %}", "`endif` was expected"},
      {"{% break %}", "inside a loop"},
      {"{{ 'a }}", "is not closed"},
      {"{{ missing.x }}", "the undefined `missing`"},
      {"{{ 'a' + rows[0].x }}", "cannot add a string and the undefined `x`"},
      {"{{ 1 // 0 }}", "divides by zero"},
      {"{{ 9223372036854775807 + 1 }}", "64 bits"},
  });
  expect_renderings({{"{% if tools %}{{ tools | wordwrap }}{% endif %}a", "a"}});
}

TEST(Jinja, BoundsAHostileTemplate) {
  const std::string loop = "{% set ns = namespace(x='a') %}{% for i in range(100) %}";
  expect_template_errors({
      {"{% set all = range(9999) %}{% for i in all %}{% for j in range(9999) %}{% break %}{% endfor %}{% endfor %}",
       "steps"},
      {"{{ range(100001) | length }}", "100000 items"},
      {"{{ 'ab' * 9000000000000000000 }}", "16 MiB"},
      {loop + "{% set ns.x = ns.x + ns.x %}{% endfor %}", "16 MiB"},
      {loop + "{% set ns.x = [ns.x, ns.x] %}{% endfor %}", "16 MiB"},
      {"{% set x = 'a' * 200000 %}" + loop + "{{ x }}{% endfor %}", "16 MiB"},
      {loop + "{% set ns.x = [ns.x] %}{% endfor %}", "64 levels"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "256 levels"},
      {"{{ " + repeated_source("(", 9999), "64 levels"},
      {"{{ " + repeated_source("not ", 9999), "64 levels"},
      {"{{ 1" + repeated_source("+1", 9999) + " }}", "256 levels"},
      {repeated_source("{% if 1 %}", 9999), "64 levels"},
      {std::string(2 << 20, 'a'), "1 MiB"},
  });
}

}  // namespace
}  // namespace stoker::test
