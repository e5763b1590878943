#include "stoker/base/text.h"
#include "stoker/data/text/pair_batch.h"
#include "stoker/formats/parallel_files.h"
#include "stoker/recipe/initial_weights.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using ParallelText = WithRecipes;

Words aligned(const std::string& source, const std::string& target) {
  write_all(".", {{"a", source}, {"b", target}});
  Words pairs;
  read_aligned_files("a", "b", {}, [&](const SentencePair& pair) { pairs.push_back(pair.source + "|" + pair.target); });
  return pairs;
}

Words tabbed(const std::string& text, const Words& columns = {"1", "2"}) {
  write("t", text);
  Words pairs;
  read_pair_table("t", {columns}, [&](const SentencePair& pair) { pairs.push_back(pair.source + "|" + pair.target); });
  return pairs;
}

std::unique_ptr<DataSource> data_of(const Words& overrides = {}) { return build_data(recipe(overrides, "pairs.yaml")); }

TEST_F(ParallelText, NoWayOfSavingShiftsThePairs) {
  const std::string odd = "b\tc\rd\u2028e\u0085f\vg\fh";
  const std::string clean = "a\n\n" + odd + "\n\nz\n";
  const std::string windows = "\ufeffa\r\n\r\n" + odd + "\r\n\r\nz";
  for (const std::string& source : {clean, windows, gzip(windows), clean + "\n \n"})
    EXPECT_THAT(aligned(source, "1\n2\n3\n\n5\n"), ElementsAre("a|1", "|2", odd + "|3", "z|5"));
}

TEST_F(ParallelText, UnequalAndInvalidFilesAreRefusedByPlace) {
  EXPECT_THAT([] { aligned("1\n2\n3\n4\n5\n", "1\n2\n3\n4\n5\n6"); }, is_refused("a has 5 lines", "b has 6"));
  EXPECT_THAT([] { aligned("1\n2\n3\n", "1\n2\ngr\xfcn\n"); }, is_refused("b:3", "UTF-8"));
  EXPECT_THAT([] { tabbed("a\tb\n\nc\td\te\n"); }, is_refused("t:3", "3 cells", "other rows have 2"));
  EXPECT_THAT([] { tabbed("a b\n"); }, is_refused("t:1", "no column 2", "put a tab"));
  EXPECT_THAT([] { data_of({"data.train.target=nowhere"}); }, is_refused("data.train.target", "nowhere"));
  EXPECT_THAT([] { data_of({"data.train.target=null"}); }, is_refused("data.train", "equally many files"));
  EXPECT_THAT([] { data_of({"data.vocab=vocab.txt"}); }, is_refused("vocab.txt is not a SentencePiece model"));
  EXPECT_THAT([] { data_of({"data={eval: null, holdout: 0.001}"}); },
              is_refused("data.holdout must leave samples on both sides"));
  EXPECT_THAT([] { data_of({"data.vocab_size=9"}); }, is_refused("data.vocab_size", "9 is too few"));
  EXPECT_THAT([] { run("run", {"train.batch_size=64 tokens"}); },
              is_refused("train.batch_size", "in samples for mnist"));
}

TEST_F(ParallelText, TablesKeepTheirQuotesAndTabs) {
  EXPECT_THAT(tabbed("\"Hi,\" he said\t\"Na\"\r\n\"a\tb\"\t\"\"\"c\"\"\"\n\"open\tshut\"\n\tonly"),
              ElementsAre("\"Hi,\" he said|\"Na\"", "a\tb|\"c\"", "\"open|shut\"", "|only"));
  EXPECT_THAT(tabbed("\ufeffid\tde\ten\n7\tja\tyes\n", {"en", "de"}), ElementsAre("yes|ja"));
  EXPECT_THAT(tabbed("\"Hi\"\t\"Na\"\n\"a \"\"b\"\"\"\t\"c\"\n"), ElementsAre("Hi|Na", "a \"b\"|c"));
  EXPECT_THAT(tabbed("\"Hi\"\t\"Na\"\na\tb\n"), ElementsAre("\"Hi\"|\"Na\"", "a|b"));

  std::string table;
  for (const std::string& pair : aligned(read("pairs/source"), read("pairs/target")))
    table += fmt::format("{}\r\n", fmt::join(split(pair, '|'), "\t"));
  write("pairs.tsv.gz", gzip(table));
  EXPECT_EQ(data_of({"data.train=pairs.tsv.gz"})->fingerprint(), data_of()->fingerprint());
}

TEST_F(ParallelText, ComesFromAnyTable) {
  for (const std::string table :
       {"Exported today\n\nEN\tDE\nyes\tja\n", "de,en\r\nja,yes\r\n", R"({"translation": {"de": "ja", "en": "yes"}})"})
    EXPECT_THAT(tabbed(table, {"en", "de"}), ElementsAre("yes|ja")) << table;
  EXPECT_THAT(tabbed("source\ttarget\nyes\tja\n"), ElementsAre("yes|ja"));
}

TEST_F(ParallelText, WrongColumnsAndShardsAreRefused) {
  EXPECT_THAT([] { tabbed("\ten\tde\n0\tyes\tja\n1\tno\tnein\n"); }, is_refused("index", "data.columns"));
  write_all(".", {{"train.tsv", "de\ten\nja\tyes\n"}, {"dev.tsv", "en\tde\nno\tnein\n"}});
  EXPECT_THAT([] { data_of({"data={train: train.tsv, eval: dev.tsv}"}); }, is_refused("dev.tsv", "other way round"));
  write_all("shards", {{"a.en", "1"}, {"b.en", "2"}, {"b.de", "2"}, {"c.de", "3"}});
  EXPECT_THAT([] { data_of({"data.train={source: shards/*.en, target: shards/*.de}"}); },
              is_refused("would pair", "b.en", "c.de"));
}

TEST_F(ParallelText, TheVocabularyKeepsEveryCharacter) {
  const std::string text = "他说：“你好，ｗｏｒｌｄ！”…… ﬁ² ①";
  write("pairs/target", read("pairs/target") + text + "\n");
  write("pairs/source", read("pairs/source") + "an bee cat dog eel an bee cat dog eel\n");
  const auto vocabulary = PairSchema::from(data_of({"data.vocab_size=400"})->schema()).vocabulary;
  EXPECT_EQ(vocabulary->decode(vocabulary->encode(text)), text);
  EXPECT_THAT(aligned("no\u00a0way!", "non\u00a0!"), ElementsAre("no way!|non\u00a0!"));
}

TEST_F(ParallelText, OnlyTrainingDropsPairsAndItSaysSo) {
  write_all("pairs", {{"source", "an\n\nan an an an an an an an an\nan bee\nan an an an an an\n"},
                      {"target", "AN\nAN\nAN\nAN BEE\nAN\n"}});
  run("run", recipe({"data={max_length: 8, max_ratio: 3}", "train.duration=1 epoch"}, "pairs.yaml"));
  EXPECT_THAT(read("run/train.log"), mentions("dropped 3 of 5 pairs", "1 with an empty side", "1 above data.max_length",
                                              "1 above data.max_ratio", "kept 3 of 5"));
  EXPECT_EQ(column("run", "samples", {{"scope", "epoch"}}), Json({2}));
  EXPECT_EQ(column("run", "samples", {{"split", "eval"}}), Json({5}));
}

TEST_F(ParallelText, LongLinesAreCutAtSentencesAndThenWords) {
  const auto vocabulary = PairSchema::from(data_of()->schema()).vocabulary;
  const auto parts = [&](const std::string& text, size_t most) {
    const std::vector<int32_t> ids = vocabulary->encode(text);
    Words texts;
    for (const auto part : vocabulary->cut(ids, most)) texts.push_back(vocabulary->decode(part));
    return texts;
  };
  EXPECT_THAT(parts("AN CAT. DOG.", 5), ElementsAre("AN CAT. DOG."));
  EXPECT_THAT(parts("AN CAT. DOG. an bee cat dog eel", 4), ElementsAre("AN CAT.", "DOG.", "an bee cat dog", "eel"));
  EXPECT_THAT(parts("an bee CAT.", 3), ElementsAre("an bee", "CAT."));
  EXPECT_GT(parts("xxxxxxxxx", 3).size(), 2);
  EXPECT_THAT(parts(" ", 3), ElementsAre());
}

TEST_F(ParallelText, EverySetTakesAnEpochSize) {
  for (const std::string file : {"images.yaml", "bert.yaml", "pairs.yaml"}) {
    run("run-" + file, recipe({"data.epoch_size=21", "train={duration: 2 epochs, eval_every: never}"}, file));
    EXPECT_EQ(column("run-" + file, "samples", {{"scope", "epoch"}}), Json({21, 21})) << file;
  }
}

}  // namespace
}  // namespace stoker::test
