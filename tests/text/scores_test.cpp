#include "stoker/text/scores.h"

#include <gtest/gtest.h>

namespace stoker::test {
namespace {

/// The figures are sacreBLEU's.
TEST(Scores, AreSacreBleus) {
  struct Case {
    const char* translation;
    const char* reference;
    double bleu;
    double chrf;
  };
  const std::vector<Case> cases{
      {"A dog runs over the green field.", "A dog runs across the green field.", 50.0000000, 68.3198385},
      {"It costs 1,500.50 (net), 3-4 days &amp; more...", "It costs 1,500.50 ( net ) , 3 - 4 days & more.", 86.1173530,
       88.3811172},
      {"Zwei M\u00e4nner\u00a0stehen, dort.", "Zwei Frauen sitzen dort, am Meer.", 8.2248796, 21.0729030},
      {"the the the the the", "the cat", 10.6821752, 16.3600866},
      {"one two", "one two", 0.0000000, 100.0000000},
      {"", "nothing", 0.0000000, 0.0000000},
      {"a b c d e", "ab", 0.0000000, 70.6521739},
  };
  for (const auto& [translation, reference, bleu, chrf] : cases) {
    EXPECT_NEAR(Bleu::score(Bleu::count(translation, reference)), bleu, 1e-6) << translation;
    EXPECT_NEAR(Chrf::score(Chrf::count(translation, reference)), chrf, 1e-6) << translation;
  }
}

TEST(Scores, ScriptsWithoutSpacesGetSacreBleusOtherTokenizers) {
  const auto bleu = [](const char* translation, const char* reference, BleuTokenizer expected) {
    ScriptCounter script;
    script.add(reference);
    EXPECT_EQ(script.tokenizer(), expected) << reference;
    return Bleu::score(Bleu::count(translation, reference, expected));
  };
  EXPECT_NEAR(bleu("他说：“我有3.5个iPhone，好吗？”", "他说：“我有3.5个iPad，对吗？”", BleuTokenizer::kChinese),
              62.9812999, 1e-6);
  EXPECT_NEAR(bleu("今日は天気がいいです。 OK", "今日は天気が悪いです。 OK", BleuTokenizer::kCharacters), 76.1160600,
              1e-6);
  EXPECT_NEAR(bleu("나는 오늘 차를 마신다", "나는 오늘 차를 마신다", BleuTokenizer::k13a), 100, 1e-6);
}

}  // namespace
}  // namespace stoker::test
