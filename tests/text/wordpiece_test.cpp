#include "stoker/text/wordpiece.h"

#include "stoker/text/words.h"
#include "tests/support/checks.h"

namespace stoker::test {
namespace {

std::vector<std::string> words_of(std::string_view text, bool lowercase) {
  return split_words(normalize_for_bert(text, {.lowercase = lowercase, .strip_accents = lowercase}));
}

TEST(Words, AreCleanedAndCutAsBertDoes) {
  EXPECT_THAT(words_of(" Hé\u00adllo,\u00a0WÖRLD\t$5 中文a\x01z ΟΔΟΣ", true),
              ElementsAre("hello", ",", "world", "$", "5", "中", "文", "az", "οδοσ"));
  EXPECT_THAT(words_of("Héllo—ΟΔΟΣ", false), ElementsAre("Héllo", "—", "ΟΔΟΣ"));
}

TEST(WordPiece, TakesTheLongestPiecesOrNone) {
  const std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nun\nuna\n##ble\n##able\na\n##a\n[\n";
  const WordPiece tokenizer(vocabulary, {}, "v");
  EXPECT_THAT(tokenizer.encode("Unable unablex a[MASK]a [mask"), ElementsAre(6, 7, 1, 9, 4, 9, 11, 1));
  EXPECT_EQ(tokenizer.encode(std::string(100, 'a')).size(), 100);
  EXPECT_THAT(tokenizer.encode(std::string(101, 'a')), ElementsAre(1));
  EXPECT_THAT(WordPiece(vocabulary + "A\n", {}, "v").encode("A a Una"), ElementsAre(12, 9, 1));
  EXPECT_THAT([] { WordPiece("[PAD]\nword\n", {}, "words.txt"); }, is_refused("words.txt has no [UNK]"));
}

}  // namespace
}  // namespace stoker::test
