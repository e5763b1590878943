#include "stoker/formats/tfrecord.h"
#include "stoker/recipe/initial_weights.h"
#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using TextSets = WithRecipes;

std::unique_ptr<DataSource> corpus_source(const Words& overrides) { return build_data(recipe(overrides, "bert.yaml")); }

Batch all_of(const Dataset& dataset, int64_t epoch = 0) {
  return dataset.load(BatchPlan{dataset.size(), dataset.size()}.slots(epoch));
}

/// A length-delimited field of a protocol buffer, shorter than 16,384 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size() | 0x80),
                     static_cast<char>(bytes.size() >> 7)} +
         bytes;
}

/// An example of six tokens and two of padding, with some features changed or, if empty, left out.
std::string record(std::map<std::string, std::string> features = {}) {
  features.insert({{"input_ids", {2, 4, 3, 9, 10, 3, 0, 0}},
                   {"input_mask", {1, 1, 1, 1, 1, 1, 0, 0}},
                   {"segment_ids", {0, 0, 0, 1, 1, 1, 0, 0}},
                   {"masked_lm_positions", {1, 4, 0}},
                   {"masked_lm_ids", {7, 8, 0}},
                   {"next_sentence_labels", std::string(1, 1)}});
  const std::array weights{1.0F, 0.5F, 0.0F};
  features["masked_lm_weights"] = std::string(reinterpret_cast<const char*>(weights.data()), sizeof weights);
  std::string entries;
  for (const auto& [name, values] : features) {
    if (!values.empty())
      entries += field(1, field(1, name) + field(2, field(name.ends_with("weights") ? 2 : 3, field(1, values))));
  }
  return tfrecord::frame(field(1, entries));
}

const char* const kRecords = "data={type: bert_records, vocab: vocab.txt, train: records}";

TEST_F(TextSets, RecordsComeFromFoldersAndPatternsWithoutTheirPadding) {
  write_all("records", {{"a.tfrecord", record() + record()}, {"deeper/b.gz", gzip(record())}, {".hidden", "x"}});
  const Batch batch = all_of(*corpus_source({kRecords})->for_training());
  EXPECT_TRUE(batch["ids"].equal(at::tensor({2, 4, 3, 9, 10, 3}, at::kLong).expand({3, 6})));
  EXPECT_TRUE(batch["masked_weights"][2].equal(at::tensor({1.0F, 0.5F})));
  EXPECT_TRUE(batch["masked_ids"][2].equal(at::tensor({7, 8}, at::kLong)));
  EXPECT_EQ(corpus_source({kRecords, "data.train=records/*.tfrecord"})->for_training()->size(), 2);

  write("records/schema.json",
        R"({"datasetType": "TF", "numRows": 2, "columns": {"input_ids": {"type": "int64", "rank": 1, "shape": [8]}}})");
  EXPECT_EQ(run("run", recipe({kRecords, "data.schema=records/schema.json"}, "bert.yaml")).step, 3);
  EXPECT_EQ(column("run", "samples", {{"scope", "epoch"}}), Json({2, 2, 2}));
}

TEST_F(TextSets, BadRecordsAreNamedBeforeTheFirstStep) {
  std::string flipped = record();
  flipped[40] ^= 1;
  const std::string second = fmt::format("records: record 2 at offset {} ", record().size());
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {flipped, "fails its checksum"},
           {record().substr(0, 50), "is cut short"},
           {record({{"segment_ids", ""}}), "has no feature segment_ids"},
           {record({{"masked_lm_ids", {7, 46, 0}}}), "has 46 in masked_lm_ids, outside the vocabulary's 0 to 45"},
           {record({{"masked_lm_positions", {1, 6, 0}}}), "masks position 6"},
           {record({{"input_mask", {1, 1}}}), "must have 8 values in input_mask"}}) {
    write("records", record() + bytes);
    EXPECT_THAT([] { corpus_source({kRecords}); }, is_refused(second + message));
  }
  write("records", record());
  write("schema.json", R"({"columns": {"input_ids": {"type": "int64", "shape": [128]}}})");
  EXPECT_THAT([] { corpus_source({kRecords, "data.schema=schema.json"}); },
              is_refused("8 int64 values in input_ids", "schema.json says 128"));
  EXPECT_THAT([] { corpus_source({kRecords, "data.train=nothing*"}); }, is_refused("data.train", "nothing*"));
}

TEST_F(TextSets, ACorpusIsPairedAndMaskedAnewEachEpoch) {
  write("corpus.txt", corpus_file(600));
  const auto dataset = corpus_source({})->for_training();
  const Batch batch = all_of(*dataset);
  const at::Tensor is_slot = batch["masked_weights"] > 0;
  const at::Tensor shown = batch["ids"].gather(1, batch["masked_positions"]).masked_select(is_slot);
  const at::Tensor hidden = batch["masked_ids"].masked_select(is_slot);
  const auto share = [](const at::Tensor& flags) { return flags.mean(at::kDouble).item<double>(); };
  EXPECT_NEAR(share(shown == 4), 0.8, 0.02);
  EXPECT_NEAR(share(shown == hidden), 0.1 + 0.1 * 6 / 46, 0.015);
  EXPECT_EQ(share(hidden < 5), 0);
  EXPECT_NEAR(static_cast<double>(hidden.numel()) / (batch["lengths"] - 3).sum().item<double>(), 0.15, 0.01);
  EXPECT_NEAR(share(batch["labels"]), 0.5, 0.04);
  EXPECT_EQ(batch["lengths"].max().item<int64_t>(), 24);
  EXPECT_TRUE(all_of(*dataset)["ids"].equal(batch["ids"]));
  EXPECT_LT(share((all_of(*dataset, 1)["ids"] == batch["ids"]).all(1)), 0.01);
}

TEST_F(TextSets, ATruePairIsItsPassage) {
  write("corpus.txt", "w1 w2 . w3\nw4 w5 w6\n");
  const Batch batch = all_of(*corpus_source({"data.max_length=9"})->for_training());
  const at::Tensor ids = batch["ids"].scatter(1, batch["masked_positions"], batch["masked_ids"]);
  EXPECT_TRUE(ids[0].equal(at::tensor({2, 7, 8, 5, 3, 9, 3}, at::kLong)));
  EXPECT_TRUE(batch["segments"][0].equal(at::tensor({0, 0, 0, 0, 0, 1, 1}, at::kLong)));
  EXPECT_EQ(batch["labels"].sum().item<int64_t>(), 0);
}

TEST_F(TextSets, EachRowOfATableIsADocumentOfTheCorpus) {
  write("corpus.txt", "w1 w2\nw3\n\nw4 w5\n");
  write("rows.jsonl", R"({"id": 7, "text": "w1 w2\n\nw3"} {"text": ""} {"text": "w4 w5"})");
  EXPECT_EQ(corpus_source({"data.train=rows.jsonl"})->fingerprint(), corpus_source({})->fingerprint());
}

TEST_F(TextSets, TheCacheFollowsItsFiles) {
  const std::string first = corpus_source({})->fingerprint();
  write("copy.txt.gz", gzip(read("corpus.txt")));
  EXPECT_EQ(corpus_source({"data.train=copy.txt.gz"})->fingerprint(), first);
  for (const fs::path& file : fs::recursive_directory_iterator(cache_folder())) {
    if (file.filename() == "values.bin") fs::resize_file(file, 8);
  }
  EXPECT_EQ(all_of(*corpus_source({})->for_training()).size(), corpus_source({})->for_training()->size());
  const at::Tensor intact = all_of(*corpus_source({})->for_training())["ids"];
  for (const fs::path& file : fs::recursive_directory_iterator(cache_folder())) {
    if (file.filename() == "values.bin") write(file, read(file).replace(4, 1, "!"));
  }
  EXPECT_TRUE(all_of(*corpus_source({})->for_training())["ids"].equal(intact));
  write("corpus.txt", corpus_file(13));
  EXPECT_NE(corpus_source({})->fingerprint(), first);
  write("corpus.txt", "w1 w2\n\nw3 \xff\n");
  EXPECT_THAT([] { corpus_source({}); }, is_refused("corpus.txt:3", "UTF-8"));
}

TEST_F(TextSets, ATablesLabelsAreThoseOfTraining) {
  const std::string table =
      "data={type: text_table, vocab: vocab.txt, train: a.csv, eval: b.csv, text: [x, y], max_length: 8}";
  write("a.csv", "x,y,label\nw1 w2 w3 w4 w5,w6 w7,10\nw1,,2.0\n");
  write("b.csv", "x,y,label\nw1,w2,2\n");
  EXPECT_EQ(corpus_source({table})->schema()["classes"], Json::array({"2", "10"}));
  EXPECT_TRUE(all_of(*corpus_source({table})->for_training())["ids"][0].equal(
      at::tensor({2, 7, 8, 9, 3, 12, 13, 3}, at::kLong)));
  write("b.csv", "x,y,label\nw1,w2,2\nw1,w2,-1\n");
  EXPECT_THAT([&] { corpus_source({table}); }, is_refused("b.csv:3: the label -1"));
  EXPECT_THAT([&] { corpus_source({table, "data.vocab=null"}); }, is_refused("data.vocab is missing"));
}

}  // namespace
}  // namespace stoker::test
