#include "stoker/formats/yaml.h"

#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Yaml = InScratchFolder;

TEST_F(Yaml, ReadsFilesAsEditorsSaveThem) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("a: 1\r\nb: [x]\r\n")) utf16 += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           "a: 1\nb: [x]", "\ufeffa: 1\r\nb:\r\n  - x\r\n", "a: 1\rb: [x]\r", "a:\u00a01\nb:\n\u00a0\u00a0- x",
           "---\na: '1' # one\nb: [x]\n---\n", R"({"a": 1, "b": ["x"]})", utf16}) {
    write("r.yaml", text);
    EXPECT_EQ(read_yaml("r.yaml").str(), "{a: 1, b: [x]}") << text;
  }
}

TEST_F(Yaml, NamesTheLineOfAMistake) {
  EXPECT_THAT([] { parse_yaml("a: 1\nb: [1, 2\nc: 3", "r.yaml"); }, is_refused("r.yaml:3", "not valid YAML"));
  EXPECT_THAT([] { parse_yaml("a: 1\nb: 2\na: 3", "r.yaml"); }, is_refused("r.yaml:3", "already set at r.yaml:1"));
  EXPECT_THAT([] { parse_yaml("a: {b:1}", "r.yaml"); }, is_refused("r.yaml:1", "space after the colon"));
  EXPECT_THAT([] { parse_yaml("a: 1\n---\nb: 2", "r.yaml"); }, is_refused("r.yaml:3", "second document"));
  EXPECT_THAT([] { parse_yaml("a:\n\tb: 2", "r.yaml"); }, is_refused("r.yaml:2", "tabs"));
  EXPECT_THAT([] { parse_override("epochs"); }, is_refused("key.path=value"));
}

TEST_F(Yaml, RefusesWhatIsPastItsLimits) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i)
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT([&] { parse_yaml(bomb, "r.yaml"); }, is_refused("aliases are expanded"));
  EXPECT_THAT([] { parse_yaml("a: &a [*a]", "r.yaml"); }, is_refused("levels deep"));
  write("big.yaml", std::string(kMaxYamlBytes + 1, '#'));
  EXPECT_THAT([] { read_yaml("big.yaml"); }, is_refused("big.yaml", "limit"));
}

TEST_F(Yaml, AnyTextSurvivesBeingWritten) {
  for (const char* text :
       {"*.bias", "null", "~", "a: b", "#x", "[", "", " é ", "a\u00a0b", "it's \"so\"", "two\nlines"}) {
    Value map = Value::map();
    map.set("key", Value::list({Value::scalar(text)}));
    const Value element = parse_yaml(to_yaml(map), "").find("key")->items.at(0);
    EXPECT_TRUE(element.is_scalar());
    EXPECT_EQ(element.text, text);
  }
}

}  // namespace
}  // namespace stoker::test
