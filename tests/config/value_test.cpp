#include "stoker/config/value.h"

#include "stoker/formats/yaml.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

std::string merged(const std::string& base, const std::string& patch) {
  Value value = parse_yaml(base, "base");
  merge(value, parse_yaml(patch, "patch"));
  return value.str();
}

TEST(Merge, MapsMergeAndListsReplace) {
  EXPECT_EQ(merged("{a: {x: 1, y: 2}, b: [1, 2]}", "{a: {y: 3}, b: [4]}"), "{a: {x: 1, y: 3}, b: [4]}");
}

TEST(Merge, ANewTypeDropsTheOldOptions) {
  EXPECT_EQ(merged("o: {type: sgd, lr: 1}", "o: adam"), "{o: {type: adam}}");
  EXPECT_EQ(merged("o: {type: sgd, lr: 1}", "o.type: adam"), "{o: {type: adam}}");
  EXPECT_EQ(merged("o: {type: sgd, lr: 1}", "o: sgd"), "{o: {type: sgd, lr: 1}}");
  EXPECT_EQ(merged("o: sgd", "o.lr: 1"), "{o: {type: sgd, lr: 1}}");
}

TEST(Merge, NumbersIndexLists) {
  EXPECT_EQ(merged("h: [a, {type: b, p: 1}]", "h.1.p: 2"), "{h: [a, {type: b, p: 2}]}");
  EXPECT_EQ(merged("h: [a]", "h.1: b"), "{h: [a, b]}");
  EXPECT_EQ(merged("h: [a, b]", "h.0: null"), "{h: [b]}");
  EXPECT_THAT([] { merged("h: [a]", "h.2.p: 1"); }, is_refused("patch:1", "h.2", "a list of 1"));
}

TEST(Differences, AreNamedByTheirFullKeys) {
  const auto found = differences(parse_yaml("{o: {type: a, x: 1}, t: [{p: 1}], s: 1}", ""),
                                 parse_yaml("{o: {type: b, y: 2}, t: [{p: 2}], s: 1}", ""));
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].key, "o.type");
  EXPECT_THAT((std::array{found[1].key, found[1].before, found[1].after}), ElementsAre("t.0.p", "1", "2"));
}

}  // namespace
}  // namespace stoker::test
