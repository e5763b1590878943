#include "stoker/text/bpe.h"

#include <array>
#include <future>

#include "stoker/base/random.h"
#include "tests/support/bpe_files.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_json.h"

namespace stoker::test {
namespace {

using BpeFiles = InScratchFolder;

Bpe bpe_of(const Json& tokenizer, const Json& config = Json::object()) {
  return {{{"tokenizer.json", tokenizer.dump()}, {"tokenizer_config.json", config.dump()}}, "model"};
}

/// Returns the spellings of the tokens of `text`, separated by "|".
std::string spelt(const Bpe& bpe, std::string_view text, const std::vector<Range>& literal = {}) {
  const std::vector<std::string> all = bpe.tokens();
  std::vector<std::string> tokens;
  for (const int32_t id : bpe.encode_with_special(text, literal).ids) tokens.push_back(all.at(id));
  return fmt::format("{}", fmt::join(tokens, "|"));
}

Json splitting_at(const std::string& regex) {
  Json tokenizer = byte_level_json();
  tokenizer["pre_tokenizer"]["use_regex"] = false;
  const Json split = {{"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}, {"invert", false}};
  tokenizer["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {split, tokenizer["pre_tokenizer"]}}};
  return tokenizer;
}

TEST(Bpe, MergesByRankAndThenFromTheLeft) {
  Json tokenizer = byte_level_json();
  add_bpe_merges(tokenizer, {{"b", "c"}, {"a", "b"}, {"a", "a"}, {"bc", "d"}, {"a", "Ġ"}, {"Ġ", "aa"}});
  EXPECT_EQ(spelt(bpe_of(tokenizer), "abcd aaa ab"), "a|bcd|Ġaa|a|Ġ|ab");
  tokenizer["model"]["merges"] = {"a b", "b c"};
  tokenizer["model"].erase("type");
  EXPECT_EQ(spelt(bpe_of(tokenizer), "abc bcd"), "ab|c|Ġ|bc|d");
  tokenizer["model"]["ignore_merges"] = true;
  EXPECT_EQ(spelt(bpe_of(tokenizer), "bcd aa bcd"), "bcd|Ġaa|Ġ|bc|d");
}

TEST(Bpe, SplitsWordsAsThePreTokenizerSays) {
  Json tokenizer = byte_level_json();
  add_bpe_merges(tokenizer, {{"'", "s"}, {"Ġ", "Ġ"}, {"1", "2"}, {"a", "12"}, {"Ġ", "a"}});
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a12's   a"), "a|12|'s|ĠĠ|Ġa");
  tokenizer["pre_tokenizer"]["add_prefix_space"] = true;
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a"), "Ġa");
  EXPECT_EQ(spelt(bpe_of(tokenizer), " a"), "Ġa");
  tokenizer["pre_tokenizer"] = {
      {"type", "Sequence"},
      {"pretokenizers", {{{"type", "Digits"}, {"individual_digits", true}}, byte_level_json()["pre_tokenizer"]}}};
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a12  1"), "a|1|2|ĠĠ|1");

  tokenizer["pre_tokenizer"] = splitting_at(R"(\p{N}{1,3})")["pre_tokenizer"];
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a121212"), "a|12|1|2|12");
  tokenizer["pre_tokenizer"]["pretokenizers"][0].update({{"behavior", "Removed"}, {"invert", true}});
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a12😀3"), "12|3");
}

TEST(Bpe, FallsBackToBytesAndMarksSpaces) {
  Json tokenizer = byte_fallback_json();
  const Bpe llama = bpe_of(tokenizer);
  EXPECT_EQ(spelt(llama, "ab éü<s>ab"), "▁ab|▁|é|<0xC3>|<0xBC>|<s>|▁ab");
  EXPECT_THAT(llama.encode_with_special("ab éü<s>b", {}).ends, ElementsAre(2, 3, 5, 6, 7, 10, 10, 11));
  EXPECT_EQ(spelt(llama, " ab"), "▁|▁ab");
  EXPECT_EQ(llama.bytes_of(llama.encode("ab").at(0)), " ab");

  tokenizer["normalizer"] = nullptr;
  tokenizer["pre_tokenizer"] = {{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", "first"}};
  EXPECT_EQ(spelt(bpe_of(tokenizer), "ab<s>ab"), "▁ab|<s>|ab");
  EXPECT_EQ(spelt(bpe_of(tokenizer), " ab"), "▁ab");
  tokenizer["pre_tokenizer"]["prepend_scheme"] = "always";
  EXPECT_EQ(spelt(bpe_of(tokenizer), "<s>ab"), "<s>|▁ab");
}

TEST(Bpe, TracesNormalisedTokensBackToTheText) {
  Json tokenizer = byte_level_json();
  tokenizer["normalizer"] = {{"type", "NFC"}};
  add_bpe_merges(tokenizer, {{"Ã", "©"}});
  const Bpe bpe = bpe_of(tokenizer);
  const Bpe::Tokens tokens = bpe.encode_with_special("ae\u0301b", {});
  EXPECT_THAT(tokens.ids, ElementsAre('a', 256, 'b'));
  EXPECT_THAT(tokens.ends, ElementsAre(1, 4, 5));

  std::string mixed = "x";
  std::string below;
  std::string above;
  for (int i = 0; i < 100; ++i) {
    mixed += "\u0301\u0323";
    below += "\u0323";
    above += "\u0301";
  }
  EXPECT_EQ(bpe.decode(bpe.encode(mixed)), "x" + below + above);
}

TEST(Bpe, ReadsSpecialTokensOnlyOutsideLiteralRanges) {
  for (const bool is_normalized : {false, true}) {
    Json tokenizer = byte_level_json();
    tokenizer["normalizer"] = {{"type", "NFC"}};
    add_bpe_token(tokenizer, "<e>", true)["normalized"] = is_normalized;
    add_bpe_token(tokenizer, "<t>", false);
    add_bpe_token(tokenizer, "<t>>", false);
    const Bpe bpe = bpe_of(tokenizer);
    EXPECT_THAT(bpe.encode("<e><t><t>>"), ElementsAre('<', 'e', '>', 257, 258));
    EXPECT_EQ(spelt(bpe, "<e><e><e>", {{3, 6}}), "<e>|<|e|>|<e>");
    EXPECT_EQ(spelt(bpe, "<e><e><e>", {{2, 3}, {4, 4}, {6, 7}}), "<|e|>|<e>|<|e|>");
    EXPECT_EQ(spelt(bpe, "<t>e\u0301<e><e>", {{8, 9}}), "<t>|Ã|©|<|e|>|<e>");
    EXPECT_THAT(bpe.special_tokens(), ElementsAre("<e>"));
  }
}

TEST(Bpe, NeverMergesTextIntoASpecialToken) {
  Json tokenizer = byte_level_json();
  add_bpe_merges(tokenizer, {{"e", "n"}, {"en", "d"}});
  add_bpe_token(tokenizer, "end", true);
  for (const bool ignores_merges : {false, true}) {
    tokenizer["model"]["ignore_merges"] = ignores_merges;
    EXPECT_THAT(bpe_of(tokenizer).encode("end"), ElementsAre(256, 'd'));
  }
}

TEST(Bpe, LetsAddedTokensAbsorbWhiteSpace) {
  Json tokenizer = byte_level_json();
  add_bpe_token(tokenizer, "<l>", true)["lstrip"] = true;
  add_bpe_token(tokenizer, "<r>", true)["rstrip"] = true;
  EXPECT_EQ(spelt(bpe_of(tokenizer), "a\u3000 <l> <r>\n b"), "a|<l>|Ġ|<r>|b");
}

TEST(Bpe, DecodesToValidTextWithoutSpecialTokens) {
  const Bpe bpe(small_bpe_files(), "model");
  ASSERT_EQ(bpe.size(), 300);
  EXPECT_EQ(bpe.decode(std::array{298, 0x61, 0x0a, -1, 300, 0xe4, 0xb8, 0x62, 0xff, 299}), "a\n\ufffdb\ufffd");
  EXPECT_EQ(bpe.bytes_of(0xe4), "\xe4");
  EXPECT_EQ(bpe.id_of("Ġthe"), 261);
  EXPECT_EQ(bpe.id_of(" the"), std::nullopt);
}

TEST(Bpe, RoundTripsSeededTextsOnSeveralThreads) {
  const std::vector<std::string> parts{" ",  "  ", "\r\n",   "\t",     "the", "ab",     "'s",         "12",  "é",
                                       "中", "😀", "\u0301", "\u00a0", "<s>", "<0x0A>", "<|im_end|>", {'\0'}};
  for (const Bpe& bpe : {Bpe(small_bpe_files(), "model"), bpe_of(byte_fallback_json())}) {
    const auto check = [&](Random random) {
      for (int64_t i = 0; i < 200; ++i) {
        std::string text;
        for (int64_t j = random.below(i, 12); j > 0; --j) text += parts[random.fork(i).below(j, std::ssize(parts))];
        const Bpe::Tokens tokens = bpe.encode_with_special(text, std::array{Range{0, std::ssize(text)}});
        ASSERT_EQ(tokens.ids, bpe.encode(text));
        ASSERT_EQ(bpe.decode(tokens.ids), text);
        // The bytes so far are the text up to the token's end, after the space that Llama 2 puts in front.
        std::string bytes;
        for (size_t k = 0; k < tokens.ids.size(); ++k)
          ASSERT_EQ(bytes += bpe.bytes_of(tokens.ids[k]), (bpe.adds_bos() ? " " : "") + text.substr(0, tokens.ends[k]));
      }
    };
    auto other = std::async(std::launch::async, check, Random(1));
    check(Random(2));
    other.get();
  }
}

TEST(Bpe, EncodesVeryLongWords) {
  const Bpe bpe(small_bpe_files(), "model");
  for (const char letter : {'l', ' '}) EXPECT_EQ(bpe.encode(std::string(1'000'000, letter)).size(), 500'000);
}

TEST(Bpe, StopsARegularExpressionThatWouldHang) {
  const Bpe bpe = bpe_of(splitting_at("(a+)+b"));
  EXPECT_THAT([&] { bpe.encode(std::string(100, 'a')); }, is_refused("tokenizer.json of model", "(a+)+b", "too much"));
}

TEST(Bpe, FindsTheRolesOfTokensAsTransformersDoes) {
  Json gpt2 = byte_level_json();
  add_bpe_token(gpt2, "<|endoftext|>", true);
  add_bpe_token(gpt2, "<end>", false);
  EXPECT_EQ(bpe_of(gpt2).bos(), 256);
  EXPECT_EQ(bpe_of(gpt2).eos(), 256);
  EXPECT_FALSE(bpe_of(gpt2).adds_bos());
  EXPECT_EQ(bpe_of(gpt2, {{"bos_token", nullptr}}).bos(), std::nullopt);
  EXPECT_EQ(bpe_of(gpt2, {{"tokenizer_class", "PreTrainedTokenizerFast"}}).eos(), std::nullopt);

  const Bpe qwen = bpe_of(gpt2, {{"tokenizer_class", "Qwen2Tokenizer"},
                                 {"eos_token", {{"content", "<end>"}}},
                                 {"pad_token", "<pad>"},
                                 {"added_tokens_decoder", {{"258", {{"content", "<more>"}}}}}});
  EXPECT_EQ(qwen.template_variables().dump(),
            R"({"eos_token":"<end>","pad_token":"<pad>","unk_token":"<|endoftext|>"})");
  EXPECT_THAT(qwen.special_tokens(), ElementsAre("<|endoftext|>", "<end>", "<pad>"));
  EXPECT_EQ(qwen.id_of("<pad>"), 259);

  const Bpe llama = bpe_of(byte_fallback_json());
  EXPECT_EQ(llama.bos(), 257);
  EXPECT_TRUE(llama.adds_bos());

  Bpe::Files files = small_bpe_files();
  files["generation_config.json"] = R"({"eos_token_id": [297, 299]})";
  EXPECT_THAT(Bpe(files, "model").stop_ids(), ElementsAre(299, 297));
  files["generation_config.json"] = R"({"eos_token_id": 297})";
  files["special_tokens_map.json"] = R"({"eos_token": "<|im_start|>"})";
  EXPECT_THAT(Bpe(files, "model").stop_ids(), ElementsAre(298, 297));
}

TEST(Bpe, ChoosesTheChatTemplate) {
  EXPECT_EQ(bpe_of(byte_level_json()).chat_template(), std::nullopt);
  Bpe::Files files = small_bpe_files();
  files["tokenizer_config.json"] =
      R"({"chat_template": [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]})";
  EXPECT_EQ(Bpe(files, "model").chat_template(), "a");
  files["chat_template.jinja"] = "c";
  EXPECT_EQ(Bpe(files, "model").chat_template(), "c");
}

TEST(Bpe, RefusesByNameWhatItDoesNotSupport) {
  const std::vector<std::pair<std::string, std::string>> changes{
      {R"({"model": {"dropout": 0.1}})", "model.dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix"},
      {R"({"model": {"type": "Unigram"}})", "model.type"},
      {R"({"model": {"merges": ["a b"]}})", "model.merges"},
      {R"({"model": {"vocab": {"ab": 5}}})", "model.vocab"},
      {R"({"model": {"vocab": {"ab": 1e99}}})", "model.vocab"},
      {R"({"model": {"byte_fallback": true}, "pre_tokenizer": null})", "<0x00>"},
      {R"({"model": {"merges": null, "vocab": null}})", "not as transformers writes it"},
      {R"({"pre_tokenizer": null})", "model.byte_fallback"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
      {R"({"normalizer": {"type": "Lowercase"}})", "Lowercase"},
      {R"({"post_processor": {"type": "RobertaProcessing"}})", "RobertaProcessing"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder"},
      {R"({"added_tokens": [{"id": 256, "content": "<a>", "single_word": true}]})", "single_word"},
      {R"({"added_tokens": [{"id": 300, "content": "<a>"}]})", "must be 256"}};
  for (const auto& [change, name] : changes) {
    Json tokenizer = byte_level_json();
    tokenizer.merge_patch(Json::parse(change));
    EXPECT_THAT([&] { bpe_of(tokenizer); }, is_refused("tokenizer.json of model", name)) << change;
  }
  for (const std::string regex : {R"(\h)", R"(\p{N}{1,3}+)", "(?m).", "[[:alpha:]]", "("})
    EXPECT_THAT([&] { bpe_of(splitting_at(regex)); }, is_refused("regular expression", regex));
  EXPECT_THAT([] { bpe_of(byte_level_json(), {{"tokenizer_class", "GPT2Tokenizer"}, {"add_prefix_space", true}}); },
              is_refused("tokenizer_config.json of model", "add_prefix_space"));
  EXPECT_THAT([] { bpe_of(byte_fallback_json(), {{"bos_token", "<unk>"}}); }, is_refused("post_processor.single"));
}

TEST_F(BpeFiles, AreFoundOnlyForABpeModel) {
  write_all("bpe", small_bpe_files());
  EXPECT_EQ(Bpe::find_files({"bpe"}), small_bpe_files());
  EXPECT_EQ(Bpe::find_files({"bpe/tokenizer.json"}), small_bpe_files());
  EXPECT_EQ(Bpe::find_files({"absent"}), std::nullopt);
  write_all("bert", {{"tokenizer.json", tokenizer_json({"a"}).dump()}, {"vocab.txt", "a\n"}});
  EXPECT_EQ(Bpe::find_files({"bert"}), std::nullopt);
  EXPECT_EQ(Bpe::find_files({"bert/vocab.txt"}), std::nullopt);
  write("bpe/tokenizer.json", "{");
  EXPECT_THAT([] { Bpe::find_files({"bpe"}); }, is_refused("bpe/tokenizer.json", "valid JSON"));
}

}  // namespace
}  // namespace stoker::test
