#include "stoker/text/tokenizer_files.h"

#include "tests/support/checks.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_json.h"

namespace stoker::test {
namespace {

using TokenizerFiles = InScratchFolder;

std::vector<int32_t> encode(const std::string& text, const Json& changes = Json::object(), const Json& config = {}) {
  Json tokenizer = tokenizer_json({"a", "é", "e", "中", "##中", "A"});
  tokenizer.merge_patch(changes);
  write("model/tokenizer.json", tokenizer.dump());
  write("model/tokenizer_config.json", config.is_null() ? "{}" : config.dump());
  return load_tokenizer({"model"})->encode(text);
}

TEST_F(TokenizerFiles, TheirSettingsAreHonoured) {
  EXPECT_THAT(encode("A É 中中"), ElementsAre(5, 7, 8, 8));
  EXPECT_THAT(encode("A é", {{"normalizer", {{"lowercase", false}}}}), ElementsAre(10, 6));
  EXPECT_THAT(encode("É", {{"normalizer", {{"strip_accents", false}}}}), ElementsAre(6));
  EXPECT_THAT(encode("中中", Json::object(), {{"tokenize_chinese_chars", false}}), ElementsAre(8, 9));
}

TEST_F(TokenizerFiles, AddedTokensAreFoundFirstAndSurviveAnExport) {
  const Json added = Json::parse(R"({"added_tokens": [{"id": 11, "content": "covid-19", "normalized": true},
                                                      {"id": 12, "content": "<URL>", "special": true}]})");
  const std::string text = "a COVID-19a<URL> <url>";
  EXPECT_THAT(encode(text, added), ElementsAre(5, 11, 5, 12, 1, 1, 1));
  write_all("exported", tokenizer_files(*load_tokenizer({"model"}), 512));
  EXPECT_EQ(load_tokenizer({"exported"})->encode(text), encode(text, added));
  EXPECT_EQ(load_tokenizer({"exported"})->size(), 13);
}

TEST_F(TokenizerFiles, WhatWouldChangeTheIdsIsRefusedByName) {
  EXPECT_THAT([] { encode("", {{"model", {{"type", "BPE"}}}}); }, is_refused("tokenizer.json", "model.type", "BPE"));
  EXPECT_THAT([] { encode("", {{"pre_tokenizer", {{"type", "Whitespace"}}}}); }, is_refused("pre_tokenizer.type"));
  EXPECT_THAT([] { encode("", {{"post_processor", nullptr}}); }, is_refused("post_processor"));
  EXPECT_THAT([] { encode("", Json::object(), {{"tokenizer_class", "BertJapaneseTokenizer"}}); },
              is_refused("tokenizer_config.json", "tokenizer_class"));
}

}  // namespace
}  // namespace stoker::test
